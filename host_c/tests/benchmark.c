/* The filters' speed on this machine, without Python. */
#include <time.h>

#include "check.h"

enum { ROWS = 50000, MOST_TAPS = 16, REPEATS = 5 };
static float signal[ROWS + MOST_TAPS], out[ROWS];

/* Millions of rows a second, by the best CPU time. Frees the filter. */
static double rate_of(kaf_filter *filter, int taps, int entries) {
    double best = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const clock_t start = clock();
        const kaf_outcome outcome =
            kaf_filter_run(filter, signal, signal + taps, KAF_SAMPLE_FLOAT32, ROWS, taps - 1, out, KAF_SAMPLE_FLOAT32);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
        CHECK(outcome.done == ROWS);
    }
    kaf_filter_state state = {0};
    kaf_filter_save(filter, &state);
    CHECK(state.size == entries);
    kaf_filter_free(filter);
    return ROWS / best / 1e6;
}

int main(void) {
    static const int sizes[][2] = {{30, 7}, {46, 7}, {96, 8}, {256, MOST_TAPS}};
    const kaf_float_settings settings = settings_of_core();
    uint32_t seed = 1;
    for (int i = 0; i < COUNT(signal); i++) signal[i] = draw(&seed, 4096) / 4096.0f;
    printf("KNLMS with %s and a full dictionary, in millions of rows a second\n", kaf_isa_name());
    printf("entries  taps  float32  float64  emulator\n");
    for (int i = 0; i < COUNT(sizes); i++) {
        const int entries = sizes[i][0], taps = sizes[i][1];
        const kaf_schedule schedule = {1, 1, taps, 1, 1, 1, taps, entries, .terms = 0};
        printf("%7d %5d", entries, taps);
        for (kaf_sample_type type = KAF_SAMPLE_FLOAT32; type <= KAF_SAMPLE_FLOAT64; type++)
            printf(" %8.2f", rate_of(kaf_filter_new_float(&schedule, &settings, type), taps, entries));
        printf(" %9.2f\n", rate_of(new_core(&schedule, false), taps, entries));
    }
    return 0;
}
