/* Between a filter's arrays and kaf_filter_state, whose values have the type `saved`. */

#ifndef SETTLED_WEIGHTS
#define SETTLED_WEIGHTS settled_weights
#endif

static void save(kaf_filter *f, kaf_filter_state *state) {
    const int features = f->schedule.features, size = f->now.size;
    const int64_t *shown_at = f->array[SHOWN_AT], row = f->now.row;
    const number *weights = SETTLED_WEIGHTS(f);
    for (int j = 0; j < size; j++) ((saved *)state->weights)[j] = weights[j];
    for (int j = 0; j < state->size; j++) {
        for (int i = 0; i < features; i++) ((saved *)state->centres)[(size_t)j * features + i] = CENTRE(f, j, i);
        state->waits[j] = shown_at[j] > row ? shown_at[j] - row : 0;
        state->used[j] = get_bit(f->array[USED], j);
    }
    for (int i = 0; i < f->schedule.weight_delay - 1; i++) {
        const update *pending = update_of(f, row - 1 - i);
        ((saved *)state->errors)[i] = pending->error;
        ((saved *)state->gains)[i] = pending->gain;
        ((saved *)state->steps)[i] = pending->step;
        const lane *kernels = kernels_of(f, -1 - i);
        for (int j = 0; j < size; j++) ((saved *)state->kernels)[(size_t)i * size + j] = is_krls(f) ? 0 : kernels[j];
    }
    if (is_krls(f)) kaf_krls_save(f, state);
}

/* Into zeroed arrays, with the counters already set. */
static void load(kaf_filter *f, const kaf_filter_state *state) {
    const int features = f->schedule.features, size = f->now.size;
    const int64_t row = f->now.row;
    for (int j = 0; j < size; j++) ((number *)f->array[WEIGHTS])[j] = ((saved *)state->weights)[j];
    for (int j = 0; !is_linear(f) && j < size; j++) {
        for (int i = 0; i < features; i++) CENTRE(f, j, i) = ((saved *)state->centres)[(size_t)j * features + i];
        ((int64_t *)f->array[SHOWN_AT])[j] = row + state->waits[j];
        set_bit(f->array[USED], j, state->used[j]);
    }
    for (int i = 0; !is_krls(f) && i < f->schedule.weight_delay - 1; i++) {
        *update_of(f, row - 1 - i) =
            (update){((saved *)state->errors)[i], ((saved *)state->gains)[i], ((saved *)state->steps)[i]};
        lane *kernels = kernels_of(f, -1 - i);
        for (int j = 0; j < size; j++) kernels[j] = ((saved *)state->kernels)[(size_t)i * size + j];
    }
    if (is_krls(f)) kaf_krls_load(f, state);
}

static void refresh(kaf_filter *f) {
    for (int j = 0; !is_linear(f) && j < f->now.size; j++) describe_entry(f, j);
    if (f->coarse.count) round_kernels(f, -f->depth, f->depth);
}
