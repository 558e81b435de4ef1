/* Between a filter's arrays and kaf_filter_state, whose values have the type `saved`. */

#ifndef AFTER_LOAD
#define AFTER_LOAD(f)
#endif

/* Between a row of slots and row i of a saved array. */
#define SAVE_SLOTS(f, to, i, from) \
    for (int j = 0, slots = slots_of(f); j < slots; j++) (to)[(size_t)(i) * slots + j] = (from)[lane_of(f, j)]
#define LOAD_SLOTS(f, to, from, i) \
    for (int j = 0, slots = slots_of(f); j < slots; j++) (to)[lane_of(f, j)] = (from)[(size_t)(i) * slots + j]

static void save_lookahead(const kaf_filter *f, double *to) {
    const int outputs = f->schedule.outputs, rows = lagging_rows(f);
    *to++ = f->now.size && !isnan(f->now.origin) ? f->now.origin : 0;
    for (int i = 0; i < rows; i++)
        for (int o = 0; o < outputs; o++) *to++ = update_of(f, f->now.row - f->depth + i)->steps[o];
    for (int i = 0; i < rows; i++) SAVE_SLOTS(f, to, i, values_of(f, i - f->depth));
    for (int o = 0; o < outputs; o++) SAVE_SLOTS(f, to, rows + o, numbers_of(f, WEIGHTS, o));
}

/* False, with no update left behind, unless the lookahead gives the state's own weights. */
static bool load_lookahead(kaf_filter *f, const kaf_filter_state *state) {
    if (!state->lookahead_length || state->lookahead_length != lookahead_length(f)) return false;
    const int outputs = f->schedule.outputs, rows = lagging_rows(f), count = slots_of(f);
    const double *from = state->lookahead + 1;
    for (int i = 0; i < rows; i++)
        for (int o = 0; o < outputs; o++) update_of(f, f->now.row - f->depth + i)->steps[o] = *from++;
    for (int i = 0; i < rows; i++) LOAD_SLOTS(f, values_of(f, i - f->depth), from, i);
    bool same = true;
    for (int o = 0; o < outputs; o++) {
        LOAD_SLOTS(f, numbers_of(f, WEIGHTS, o), from, rows + o);
        const number *weights = delayed_weights(f, o, f->schedule.weight_delay);
        for (int j = 0; j < count; j++) same &= weights[lane_of(f, j)] == ((saved *)state->weights)[o * count + j];
    }
    if (same && f->now.size) f->now.origin = state->lookahead[0];
    for (int i = 0; !same && i < rows; i++) {
        *update_of(f, f->now.row - f->depth + i) = (update){0};
        memset(values_of(f, i - f->depth), 0, slot_vectors(f) * sizeof(vlane));
    }
    return same;
}

static void save(kaf_filter *f, kaf_filter_state *state) {
    const int features = f->schedule.features, outputs = f->schedule.outputs;
    const int64_t *shown_at = f->array[SHOWN_AT], row = f->now.row;
    for (int o = 0; o < outputs; o++) {
        const number *weights = delayed_weights(f, o, f->schedule.weight_delay);
        SAVE_SLOTS(f, (saved *)state->weights, o, weights);
    }
    for (int j = 0; j < f->now.size; j++) {
        for (int i = 0; i < features; i++) ((saved *)state->centres)[(size_t)j * features + i] = CENTRE(f, j, i);
        state->waits[j] = shown_at[j] > row ? shown_at[j] - row : 0;
        state->used[j] = get_bit(f->array[USED], j);
    }
    for (int i = 0; i < f->schedule.weight_delay - 1; i++) {
        const update *pending = update_of(f, row - 1 - i);
        ((saved *)state->gains)[i] = pending->gain;
        for (int o = 0; o < outputs; o++) {
            ((saved *)state->errors)[i * outputs + o] = pending->errors[o];
            ((saved *)state->steps)[i * outputs + o] = pending->steps[o];
        }
        if (is_krls(f)) memset((saved *)state->slot_values + (size_t)i * slots_of(f), 0, slots_of(f) * sizeof(saved));
        else SAVE_SLOTS(f, (saved *)state->slot_values, i, values_of(f, -1 - i));
    }
    for (int i = 0; i < phases_of(f); i++) ((saved *)state->phases)[i] = ((saved *)f->array[PHASES])[i];
    if (lookahead_length(f)) save_lookahead(f, state->lookahead);
    if (is_krls(f)) kaf_krls_save(f, state);
}

/* Into zeroed arrays, with the counters already set. */
static void load(kaf_filter *f, const kaf_filter_state *state) {
    const int features = f->schedule.features, outputs = f->schedule.outputs;
    const int64_t row = f->now.row;
    if (!load_lookahead(f, state))
        for (int o = 0; o < outputs; o++) LOAD_SLOTS(f, numbers_of(f, WEIGHTS, o), (saved *)state->weights, o);
    for (int j = 0; j < f->now.size; j++) {
        for (int i = 0; i < features; i++) CENTRE(f, j, i) = ((saved *)state->centres)[(size_t)j * features + i];
        ((int64_t *)f->array[SHOWN_AT])[j] = row + state->waits[j];
        set_bit(f->array[USED], j, state->used[j]);
    }
    for (int i = 0; !is_krls(f) && i < f->schedule.weight_delay - 1; i++) {
        update *pending = update_of(f, row - 1 - i);
        pending->gain = ((saved *)state->gains)[i];
        for (int o = 0; o < outputs; o++) {
            pending->errors[o] = ((saved *)state->errors)[i * outputs + o];
            pending->steps[o] = ((saved *)state->steps)[i * outputs + o];
        }
        LOAD_SLOTS(f, values_of(f, -1 - i), (saved *)state->slot_values, i);
    }
    for (int i = 0; i < phases_of(f); i++) ((saved *)f->array[PHASES])[i] = ((saved *)state->phases)[i];
    if (is_krls(f)) kaf_krls_load(f, state);
    AFTER_LOAD(f);
}

static void refresh(kaf_filter *f) {
    for (int j = 0; j < f->now.size; j++) describe_entry(f, j);
    if (f->coarse.count) round_kernels(f, -f->depth, f->depth);
}
