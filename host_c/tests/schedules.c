/* Random schedules in every arithmetic: neither the split of a stream, nor a rollback, nor saving and loading
   may change what a filter predicts. */
#include "check.h"

enum { ROWS = 400, MOST_FEATURES = 20, HISTORY = MOST_FEATURES, MOST_DELAY = 40 };
enum { FLOAT32, FLOAT64, USUAL_CORE, WIDE_CORE, ARITHMETICS };

typedef struct {
    kaf_schedule schedule;
    kaf_float_settings settings;
    int arithmetic;
    bool matrix;
    float signal[HISTORY + ROWS + 1], rows[ROWS * MOST_FEATURES];
} trial;

static void draw_trial(trial *t, uint32_t *seed) {
    static const int delays[] = {1, 1, 1, 2, 3, 16, MOST_DELAY}, sizes[] = {1, 7, 60, 130};
    kaf_schedule *schedule = &t->schedule;
    *schedule = (kaf_schedule){.features = 1 + draw(seed, MOST_FEATURES), .skip_gaps = true};
    schedule->max_size = sizes[draw(seed, COUNT(sizes))];
    schedule->dictionary_delay = delays[draw(seed, COUNT(delays))];
    schedule->weight_delay = delays[draw(seed, COUNT(delays))];
    schedule->guard = delays[draw(seed, COUNT(delays))];
    schedule->terms = draw(seed, 2) ? UINT64_MAX : (uint64_t)draw(seed, 1 << 16);
    schedule->replace = draw(seed, 2);
    schedule->difference_target = draw(seed, 2);
    t->matrix = draw(seed, 2);
    schedule->difference_inputs = !t->matrix && draw(seed, 2);
    t->settings = settings_of_core();
    t->settings.eta = 0.002;
    t->settings.method = draw(seed, 2) ? KAF_FILTER_KNLMS : draw(seed, 4);
    t->settings.kernel = draw(seed, 2) ? KAF_FILTER_RBF : draw(seed, 4);
    t->settings.coarse = draw(seed, 2) ? &coarse_levels : NULL;
    make_signal(t->signal, COUNT(t->signal), *seed);
    t->signal[100 + draw(seed, 200)] = NAN;
    for (int n = 0; n < ROWS; n++)
        for (int i = 0; i < schedule->features; i++) t->rows[n * schedule->features + i] = t->signal[HISTORY + n - i];
}

static kaf_filter *build(const trial *t) {
    if (t->arithmetic >= USUAL_CORE) return new_core(&t->schedule, t->arithmetic == WIDE_CORE);
    const kaf_sample_type precision = t->arithmetic == FLOAT32 ? KAF_SAMPLE_FLOAT32 : KAF_SAMPLE_FLOAT64;
    return kaf_filter_new_float(&t->schedule, &t->settings, precision);
}

static void run(kaf_filter *filter, const trial *t, int first, int end, bool frozen, float *out) {
    const float *x = t->matrix ? t->rows + first * t->schedule.features : t->signal + first;
    const float *y = frozen ? NULL : t->signal + HISTORY + 1 + first;
    const kaf_outcome outcome = kaf_filter_run(filter, x, y, KAF_SAMPLE_FLOAT32, end - first, t->matrix ? -1 : HISTORY,
                                               out + first, KAF_SAMPLE_FLOAT32);
    CHECK(outcome.done == end - first && outcome.halt == KAF_HALT_NONE);
}

/* Each array has exactly the room that the header promises, so that a sanitizer sees any excess. */
static void copy_state(kaf_filter *to, kaf_filter *from, const trial *t) {
    kaf_filter_state s = {0};
    kaf_filter_save(from, &s);
    const bool linear = t->settings.method == KAF_FILTER_LMS || t->settings.method == KAF_FILTER_NLMS;
    const int features = t->schedule.features, pending = t->schedule.weight_delay - 1;
    const int weights = linear && t->arithmetic < USUAL_CORE ? features : s.size;
    void *arrays[] = {
        s.centres = calloc(s.size * features, 8), s.weights = calloc(weights, 8),
        s.kernels = calloc(pending * weights, 8), s.errors = calloc(pending, 8),
        s.gains = calloc(pending, 8),             s.steps = calloc(pending, 8),
        s.waits = calloc(s.size, 8),              s.used = calloc(s.size, 1),
        s.inverse = calloc(s.size * s.size, 8),   s.projection = calloc(s.size * s.size, 8),
        s.queued_targets = calloc(s.queued, 8),   s.queued_inputs = calloc(s.queued * features, 8),
    };
    kaf_filter_save(from, &s);
    CHECK(kaf_filter_load(to, &s));
    for (int i = 0; i < COUNT(arrays); i++) free(arrays[i]);
}

static uint32_t run_trial(const trial *t, uint32_t *seed, uint32_t hash) {
    float whole[ROWS], pieces[ROWS], spare[ROWS];
    kaf_filter *first = build(t), *second = build(t);
    run(first, t, 0, ROWS, false, whole);
    for (int row = 0, end; row < ROWS; row = end) {
        end = row + draw(seed, 60);
        if (end > ROWS) end = ROWS;
        run(second, t, row, end, true, spare);
        hash = digest(hash, spare + row, (end - row) * sizeof *spare);
        CHECK(kaf_filter_mark(second));
        run(second, t, ROWS - 30, ROWS, false, spare);
        kaf_filter_rollback(second);
        copy_state(first, second, t);
        run(second, t, row, end, false, pieces);
        run(first, t, row, end, false, spare);
        for (int n = row; n < end; n++)
            if (!isnan(whole[n])) CHECK_NEAR(spare[n], whole[n], t->arithmetic < USUAL_CORE ? 1e-4 : 0);
    }
    CHECK(!memcmp(whole, pieces, sizeof whole));
    kaf_filter_free(first);
    kaf_filter_free(second);
    return digest(hash, whole, sizeof whole);
}

void test_schedules(void) {
    static trial t;
    uint32_t seed = 1, hash = EMPTY_DIGEST;
    for (int i = 0; i < 160; i++) {
        draw_trial(&t, &seed);
        t.arithmetic = i % ARITHMETICS;
        const uint32_t next = run_trial(&t, &seed, hash);
        if (t.arithmetic >= USUAL_CORE) hash = next;
    }
    printf("filter core %08x\n", (unsigned)hash);
}
