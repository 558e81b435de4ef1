/* The filters against worked examples, and against a plain loop over Eq. 4 and 9 of Fraser and Leong. */
#include "check.h"

static kaf_outcome forecast(kaf_float_settings settings, int taps, const double *series, int length, double *out) {
    const bool linear = settings.method == KAF_FILTER_LMS;
    const kaf_schedule schedule = {1, 1, taps, 1, 1, 1, .features = linear ? 0 : taps, .linear = linear};
    kaf_filter *filter = kaf_filter_new_float(&schedule, &settings, KAF_SAMPLE_FLOAT64);
    const kaf_outcome outcome = kaf_filter_run(filter, series, series + taps, KAF_SAMPLE_FLOAT64, length - taps,
                                               taps - 1, out, KAF_SAMPLE_FLOAT64);
    kaf_filter_free(filter);
    return outcome;
}

/* The KNLMS values are KAFBOX's. */
static void test_worked_examples(void) {
    const kaf_float_settings knlms = {.gamma = 1, .eta = 0.5, .eps = 0.01, .mu0 = 0.9};
    kaf_float_settings lms = {.method = KAF_FILTER_LMS, .eta = 0.5};
    double series[300] = {0.1, 0.2, 0.4, 0.3, 0.5, 0.6}, out[300];
    forecast(knlms, 3, series, 6, out);
    CHECK_NEAR(out[1], 0.13986602, 1e-8);
    CHECK_NEAR(out[2], 0.30241999, 1e-8);
    forecast(lms, 3, series, 6, out);
    CHECK_NEAR(out[2], 0.126725, 1e-12);

    for (int i = 0; i < 300; i++) series[i] = 400 + sin(i);
    forecast(knlms, 4, series, 300, out);
    CHECK_NEAR(out[295], 402.449327, 1e-5);
    CHECK(forecast(lms, 4, series, 300, out).halt == KAF_HALT_OVERFLOW);
    lms.eta = 1e-6;
    forecast(lms, 4, series, 300, out);
    CHECK_NEAR(out[295], 401.039326, 1e-6);

    /* A tone is linear in its last two samples, and KRLS finds that law from two rows. */
    for (int i = 0; i < 300; i++) series[i] = sin(i);
    const kaf_float_settings krls = {KAF_FILTER_KRLS, KAF_FILTER_LINEAR, .nu = 1e-6};
    forecast(krls, 2, series, 300, out);
    for (int i = 2; i < 298; i++) CHECK_NEAR(out[i], series[i + 2], 1e-10);

    series[20] = NAN;
    const kaf_outcome outcome = forecast(knlms, 3, series, 300, out);
    CHECK(outcome.done == 297 && outcome.skipped == 4 && !isnan(out[16]) && isnan(out[17]));
}

enum { ROWS = 600, MOST_TAPS = 16, MOST_ENTRIES = 90 };

static void plain_knlms(const float *signal, int taps, int max_size, double *out) {
    const kaf_float_settings settings = settings_of_core();
    double weights[MOST_ENTRIES] = {0}, k[MOST_ENTRIES];
    int starts[MOST_ENTRIES], size = 0;
    for (int n = 0; n < ROWS; n++) {
        double coherence = 0, norm = 0;
        out[n] = 0;
        for (int j = 0; j < size; j++) {
            double distance = 0;
            for (int i = 0; i < taps; i++) distance += pow(signal[n + i] - signal[starts[j] + i], 2);
            k[j] = exp(-settings.gamma * distance);
            coherence = fmax(coherence, k[j]), norm += k[j] * k[j], out[n] += k[j] * weights[j];
        }
        if (coherence < settings.mu0 && size < max_size) starts[size] = n, k[size++] = 1, norm++;
        for (int j = 0; j < size; j++)
            weights[j] += settings.eta * (signal[n + taps] - out[n]) / (settings.eps + norm) * k[j];
    }
}

static void check_against(const double *expected, kaf_filter *filter, const float *signal, int taps, double tolerance) {
    double doubles[ROWS];
    float floats[ROWS];
    const bool precise = tolerance < 1e-6;
    void *out = precise ? (void *)doubles : floats;
    const kaf_outcome outcome = kaf_filter_run(filter, signal, signal + taps, KAF_SAMPLE_FLOAT32, ROWS, taps - 1, out,
                                               precise ? KAF_SAMPLE_FLOAT64 : KAF_SAMPLE_FLOAT32);
    CHECK(outcome.done == ROWS);
    for (int n = 0; n < ROWS; n++) CHECK_NEAR(precise ? doubles[n] : floats[n], expected[n], tolerance);
    kaf_filter_free(filter);
}

/* A delay with all its exact terms is KNLMS too. */
static void test_against_plain_loop(int taps, int max_size, int delay) {
    const kaf_schedule schedule = {1, 1, taps, 1, delay, 1, taps, max_size, .terms = UINT64_MAX};
    const kaf_float_settings settings = settings_of_core();
    float signal[ROWS + MOST_TAPS];
    double expected[ROWS];
    make_signal(signal, COUNT(signal), taps);
    plain_knlms(signal, taps, max_size, expected);
    check_against(expected, kaf_filter_new_float(&schedule, &settings, KAF_SAMPLE_FLOAT64), signal, taps, 1e-12);
    check_against(expected, kaf_filter_new_float(&schedule, &settings, KAF_SAMPLE_FLOAT32), signal, taps, 1e-5);
    check_against(expected, new_core(&schedule, true), signal, taps, 0.01);
    check_against(expected, new_core(&schedule, false), signal, taps, 0.15);
}

/* Two outputs find a complex gain and an offset, whatever the kernel adds, and then hold them by their decisions. */
static void test_equaliser(kaf_sample_type precision) {
    enum { SYMBOLS = 4000, TRAIN = 3000 };
    static float sent[SYMBOLS][2], heard[SYMBOLS][2], out[SYMBOLS][2];
    uint32_t seed = 1;
    for (int n = 0; n < SYMBOLS; n++) {
        for (int i = 0; i < 2; i++) sent[n][i] = 2 * draw(&seed, 4) - 3;
        heard[n][0] = 0.3 * sent[n][0] - 0.1 * sent[n][1] + 0.2, heard[n][1] = 0.3 * sent[n][1] + 0.1 * sent[n][0];
    }
    const kaf_schedule schedule = {2, 2, 1, 1, 1, 1, 2, 16, .levels = 4, .linear = true, .bias = true};
    const kaf_float_settings settings = {.gamma = 9, .eta = 0.5, .eps = 0.01, .mu0 = 0.9, .bias = 0.5, .level_unit = 1};
    kaf_filter *filter = kaf_filter_new_float(&schedule, &settings, precision);
    kaf_filter_run(filter, heard, sent, KAF_SAMPLE_FLOAT32, TRAIN, 0, out, KAF_SAMPLE_FLOAT32);
    kaf_filter_run(filter, heard + TRAIN, NULL, KAF_SAMPLE_FLOAT32, SYMBOLS - TRAIN, 0, out + TRAIN,
                   KAF_SAMPLE_FLOAT32);
    for (int n = 2 * TRAIN; n < 2 * SYMBOLS; n++) CHECK_NEAR(out[n / 2][n % 2], sent[n / 2][n % 2], 0.01);
    kaf_filter_free(filter);
}

static void test_farthest_first(void) {
    const double points[] = {0, 0, 9, 0, NAN, 1, 4, 1, 9, 0, 3, 0};
    int64_t picked[6];
    CHECK(kaf_farthest_first(points, 6, 2, 6, picked) == 4);
    CHECK(picked[0] == 3 && picked[1] == 1 && picked[2] == 0 && picked[3] == 5);
}

void test_known_answers(void) {
    test_worked_examples();
    test_equaliser(KAF_SAMPLE_FLOAT32);
    test_equaliser(KAF_SAMPLE_FLOAT64);
    test_farthest_first();
    test_against_plain_loop(1, 3, 1);
    test_against_plain_loop(7, 30, 1);
    test_against_plain_loop(8, 50, 16);
    test_against_plain_loop(MOST_TAPS, MOST_ENTRIES, 2);
}
