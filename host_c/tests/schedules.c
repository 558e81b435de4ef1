/* Random schedules in every arithmetic: neither the split of a stream, nor a rollback, nor saving and loading
   may change what a filter predicts. */
#include "check.h"

enum { ROWS = 400, MOST_TAPS = 20, MOST_CHANNELS = 4, HISTORY = MOST_TAPS, MOST_DELAY = 40 };
enum { FLOAT32, FLOAT64, USUAL_CORE, WIDE_CORE, ARITHMETICS };

typedef struct {
    kaf_schedule schedule;
    kaf_float_settings settings;
    int arithmetic;
    int32_t positions[8];
    float signal[(HISTORY + ROWS) * MOST_CHANNELS], targets[ROWS * KAF_MAX_OUTPUTS];
} trial;

static void draw_trial(trial *t, uint32_t *seed) {
    static const int delays[] = {1, 1, 1, 2, 3, 16, MOST_DELAY}, sizes[] = {1, 7, 60, 130};
    const bool core = t->arithmetic >= USUAL_CORE;
    t->settings = settings_of_core();
    t->settings.eta = 0.002;
    t->settings.method = core || draw(seed, 2) ? KAF_FILTER_KNLMS : draw(seed, 4);
    t->settings.kernel = draw(seed, 2) ? KAF_FILTER_RBF : draw(seed, 4);
    t->settings.coarse = draw(seed, 2) ? &coarse_levels : NULL;
    if (t->settings.method == KAF_FILTER_LMS) t->settings.kernel = KAF_FILTER_RBF;
    const bool krls = t->settings.method >= KAF_FILTER_KRLS, mixed = !krls;

    kaf_schedule *s = &t->schedule;
    *s = (kaf_schedule){.positions = t->positions};
    s->channels = 1 + draw(seed, MOST_CHANNELS);
    s->outputs = s->channels > 1 ? 1 + draw(seed, 2) : 1;
    s->taps = 1 + draw(seed, MOST_TAPS);
    s->max_size = sizes[draw(seed, COUNT(sizes))];
    s->dictionary_delay = delays[draw(seed, COUNT(delays))];
    s->weight_delay = delays[draw(seed, COUNT(delays))];
    s->guard = delays[draw(seed, COUNT(delays))];
    s->terms = draw(seed, 2) ? UINT64_MAX : (uint64_t)draw(seed, 1 << 16);
    s->replace = draw(seed, 2);
    s->difference_target = draw(seed, 2);
    s->kernel_differences = s->taps > 1 && draw(seed, 2);
    s->linear = mixed && draw(seed, 2);
    s->linear_differences = draw(seed, 2);
    s->bias = mixed && draw(seed, 2);
    s->levels = mixed && !core && (s->outputs == 1 || s->channels % 2 == 0) && !draw(seed, 3) ? 4 : 0;
    const int most = mixed && !draw(seed, 4) ? 0 : COUNT(t->positions);
    const int seen = (s->taps - s->kernel_differences) * s->channels;
    for (int i = 0; i < seen && s->features < most; i += 1 + draw(seed, 3)) t->positions[s->features++] = i;

    make_signal(t->signal, COUNT(t->signal), *seed);
    make_signal(t->targets, COUNT(t->targets), *seed + 1);
    t->signal[(100 + draw(seed, 200)) * s->channels] = NAN;
}

static kaf_filter *build(const trial *t) {
    if (t->arithmetic >= USUAL_CORE) return new_core(&t->schedule, t->arithmetic == WIDE_CORE);
    const kaf_sample_type precision = t->arithmetic == FLOAT32 ? KAF_SAMPLE_FLOAT32 : KAF_SAMPLE_FLOAT64;
    return kaf_filter_new_float(&t->schedule, &t->settings, precision);
}

static void run(kaf_filter *filter, const trial *t, int first, int end, bool blind, float *out) {
    const int outputs = t->schedule.outputs;
    const float *x = t->signal + first * t->schedule.channels, *y = blind ? NULL : t->targets + first * outputs;
    const kaf_outcome outcome = kaf_filter_run(filter, x, y, KAF_SAMPLE_FLOAT32, end - first, HISTORY,
                                               out + first * outputs, KAF_SAMPLE_FLOAT32);
    CHECK(outcome.done == end - first && outcome.halt == KAF_HALT_NONE);
}

/* Each array has exactly the room that the header promises, so that a sanitizer sees any excess. */
static void copy_state(kaf_filter *to, kaf_filter *from, const trial *t) {
    kaf_filter_state s = {0};
    kaf_filter_save(from, &s);
    const kaf_schedule *plan = &t->schedule;
    const int features = plan->features, outputs = plan->outputs, pending = plan->weight_delay - 1;
    const int slots = plan->linear * (plan->taps - plan->linear_differences) * plan->channels + plan->bias + s.size;
    const int phases = plan->levels && outputs == 2 ? plan->taps - 1 + KAF_PHASE_DELAY : 0;
    double *values = calloc(3 * slots, 8);
    void *arrays[] = {
        s.centres = calloc(s.size * features, 8),         s.weights = calloc(outputs * slots, 8),
        s.slot_values = calloc(pending * slots, 8),       s.errors = calloc(pending * outputs, 8),
        s.gains = calloc(pending, 8),                     s.steps = calloc(pending * outputs, 8),
        s.waits = calloc(s.size, 8),                      s.used = calloc(s.size, 1),
        s.phases = calloc(phases, 8),                     s.lookahead = calloc(s.lookahead_length, 8),
        s.inverse = calloc(s.size * s.size, 8),           s.projection = calloc(s.size * s.size, 8),
        s.queued_targets = calloc(s.queued * outputs, 8), s.queued_inputs = calloc(s.queued * features, 8),
        s.means = calloc(outputs * s.size, 8),            values,
    };
    kaf_filter_save(from, &s);
    CHECK(kaf_filter_load(to, &s));
    if (t->arithmetic < USUAL_CORE)
        CHECK(kaf_filter_slot_values(to, t->signal, KAF_SAMPLE_FLOAT32, 3, HISTORY, values).done == 3);
    for (int i = 0; i < COUNT(arrays); i++) free(arrays[i]);
}

static uint32_t run_trial(const trial *t, uint32_t *seed, uint32_t hash) {
    enum { VALUES = ROWS * KAF_MAX_OUTPUTS };
    float whole[VALUES] = {0}, pieces[VALUES] = {0}, loaded[VALUES] = {0}, spare[VALUES] = {0};
    kaf_filter *first = build(t), *second = build(t);
    run(first, t, 0, ROWS, false, whole);
    for (int row = 0, end; row < ROWS; row = end) {
        end = row + draw(seed, 60);
        if (end > ROWS) end = ROWS;
        if (!t->schedule.levels) run(second, t, row, end, true, spare);
        CHECK(kaf_filter_mark(second));
        run(second, t, ROWS - 30, ROWS, t->schedule.levels, spare);
        hash = digest(hash, spare, sizeof spare);
        kaf_filter_rollback(second);
        copy_state(first, second, t);
        run(second, t, row, end, false, pieces);
        run(first, t, row, end, false, loaded);
    }
    CHECK(!memcmp(whole, pieces, sizeof whole) && !memcmp(whole, loaded, sizeof whole));
    kaf_filter_free(first);
    kaf_filter_free(second);
    return digest(hash, whole, sizeof whole);
}

void test_schedules(void) {
    static trial t;
    uint32_t seed = 1, hash = EMPTY_DIGEST;
    for (int i = 0; i < 240; i++) {
        t.arithmetic = i % ARITHMETICS;
        draw_trial(&t, &seed);
        const uint32_t next = run_trial(&t, &seed, hash);
        if (t.arithmetic >= USUAL_CORE) hash = next;
    }
    printf("filter core %08x\n", (unsigned)hash);
}
