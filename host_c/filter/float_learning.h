/* Floating point: predictions and weight updates.

   Each prediction needs the step before it, so a plain loop waits for a sum across lanes in every row. Here the
   weights lag LOOKAHEAD rows more, and the missing updates come in through Eq. 18 of Fraser and Leong, whose
   products do not depend on the weights. Only a few scalar operations then link one row to the next. */

enum {
    LOOKAHEAD = KAF_VECTOR_BYTES == 64 ? 2 : 1, /* wider vectors take longer to sum, and leave less other work */
    MAX_HELD = 4,
};

typedef number tile_numbers __attribute__((vector_size(TILE * sizeof(number)), aligned(sizeof(number)), may_alias));

/* What learning takes from the filter, copied so that it can stay in registers. */
typedef struct {
    void *const *kernels;
    int vectors, delay;
    number eta, eps;
    bool normalised;
} learning;

/* For TILE rows: sums[0] gets their gains, and sums[lag] their products with the row that far back. */
INLINE void summarise(const learning *with, int r, const bool plain, level (*sums)[GROUP]) {
    void *const *rows = with->kernels + r;
    if (plain || with->delay <= LOOKAHEAD) lagged_products(rows, with->vectors, 0, LOOKAHEAD + 1, &sums[0][r]);
    else lagged_products(rows, with->vectors, 0, 1, &sums[0][r]);
    tile_numbers *gains = (tile_numbers *)&sums[0][r];
    const tile_numbers norm = *gains, divisor = norm + with->eps, zero = {0};
    if (with->normalised) *gains = (tile_numbers)((__typeof__(divisor > 0))(with->eta / divisor) & (divisor > 0));
    else *gains = with->eta + zero;
    UNROLL for (int lag = 1; lag <= LOOKAHEAD; lag++)
        if (!plain && lag < with->delay) *(tile_numbers *)&sums[lag][r] = zero;
    /* A norm that overflows would stop all learning unseen. This turns the prediction into NaN. */
    *(tile_numbers *)&sums[LOOKAHEAD][r] += norm * 0;
}

/* Adds the update that is due to the weights, and returns their product with the row's kernels. */
INLINE number update_and_weigh(vlane *weights, int vectors, const vlane *due, number step, const vlane *kernels) {
    vlane even = (weights[0] = vfma(vsplat(step), due[0], weights[0])) * kernels[0];
    if (vectors < 2) return vsum(even);
    vlane odd = (weights[1] = vfma(vsplat(step), due[1], weights[1])) * kernels[1];
    int v = 2;
    for (; v + 1 < vectors; v += 2) {
        even = vfma(weights[v] = vfma(vsplat(step), due[v], weights[v]), kernels[v], even);
        odd = vfma(weights[v + 1] = vfma(vsplat(step), due[v + 1], weights[v + 1]), kernels[v + 1], odd);
    }
    if (v < vectors) even = vfma(weights[v] = vfma(vsplat(step), due[v], weights[v]), kernels[v], even);
    return vsum(even + odd);
}

/* `plain` is a weight delay of 1. If `held` is not 0, it is the number of vectors, and they stay in registers. */
INLINE void learn_with(kaf_filter *f, int first, int count, const bool plain, const int held) {
    const learning with = {rows_of(f, KERNELS), held ? held : vectors_of(f), f->schedule.weight_delay,
                           f->real.eta, f->real.eps, f->real.method != KAF_FILTER_LMS};
    const number *targets = (number *)f->targets + first, clip = f->real.clip;
    const int depth = plain ? LOOKAHEAD + 1 : f->depth, reach = plain ? 0 : reach_of(f);
    const size_t row = f->now.row, wrap = f->slots - 1;
    update *updates = f->array[UPDATES];
    number *predictions = (number *)f->predictions + first, history[MAX_TERMS + GROUP], *steps = history + MAX_TERMS;
    level sums[LOOKAHEAD + 1][GROUP], products[MAX_TERMS + LAGS][GROUP];
    vlane registers[MAX_HELD], *weights = held ? registers : f->array[WEIGHTS];
    UNROLL for (int v = 0; v < held; v++) registers[v] = ((vlane *)f->array[WEIGHTS])[v];
    if (reach) {
        if (f->coarse.count) round_kernels(f, 0, count);
        term_products(f, count, products);
        for (int i = 1; i <= reach; i++) steps[-i] = updates[(row - i) & wrap].step;
    }

    number recent[LOOKAHEAD + 1]; /* steps, newest first */
    UNROLL for (int i = 0; i <= LOOKAHEAD; i++) recent[i] = updates[(row - 1 - i) & wrap].step;
    summarise(&with, 0, plain, sums);
    for (int r = 0; r < count; r++) {
        /* The next tile's sums fill the time in which this one's rows wait for each other. */
        if (r % TILE == 0 && r + TILE < count) summarise(&with, r + TILE, plain, sums);
        const number due = plain ? recent[LOOKAHEAD] : updates[(row + r - depth) & wrap].step;
        number missing = sums[LOOKAHEAD][r] * recent[LOOKAHEAD - 1];
        UNROLL for (int i = LOOKAHEAD - 1; i > 0; i--) missing = fused(sums[i][r], recent[i - 1], missing);
        const number lagging = update_and_weigh(weights, with.vectors, with.kernels[r - depth], due, with.kernels[r]);
        number prediction = lagging + missing, error = (targets[r] - missing) - lagging;
        if (__builtin_expect(magnitude(error) > clip, 0)) error = error > 0 ? clip : -clip;
        if (reach) {
            number correction = 0;
            for (int i = reach - 1; i > 0; i--) correction += products[i][r] * steps[r - 1 - i];
            correction = fused(products[0][r], recent[0], correction);
            prediction += correction, error -= correction;
        }
        predictions[r] = prediction;
        UNROLL for (int i = LOOKAHEAD; i > 0; i--) recent[i] = recent[i - 1];
        update *latest = &updates[(row + r) & wrap];
        latest->step = recent[0] = sums[0][r] * error;
        if (!plain) latest->error = error, latest->gain = sums[0][r], steps[r] = recent[0];
    }
    UNROLL for (int v = 0; v < held; v++) ((vlane *)f->array[WEIGHTS])[v] = registers[v];
}

static int learn(kaf_filter *f, int first, int count) {
    switch (f->schedule.weight_delay > 1 ? -1 : vectors_of(f)) {
    case -1: learn_with(f, first, count, false, 0); break;
    case 1: learn_with(f, first, count, true, 1); break;
    case 2: learn_with(f, first, count, true, 2); break;
    case 3: learn_with(f, first, count, true, 3); break;
    case MAX_HELD: learn_with(f, first, count, true, MAX_HELD); break;
    default: learn_with(f, first, count, true, 0);
    }
    return count;
}

/* Adds the products of each of TILE rows and `with`, over vectors `first` to `end`. */
INLINE void add_products(vlane *sum, const vlane *const *rows, const number *with, int first, int end) {
    for (int v = first; v < end; v++)
        UNROLL for (int r = 0; r < TILE; r++) sum[r] = vfma(rows[r][v], ((const vlane *)with)[v], sum[r]);
}

static int predict(kaf_filter *f, int first, int end) {
    const number *weights = settled_weights(f);
    const int vectors = vectors_of(f);
    for (int i = first; i < end; i += f->group_rows) {
        const int count = smaller(f->group_rows, end - i);
        evaluate(f, i, count, 0, vectors);
        void *const *kernels = rows_of(f, KERNELS);
        for (int r = 0; r < count; r += TILE) {
            const vlane *rows[TILE];
            UNROLL for (int n = 0; n < TILE; n++) rows[n] = kernels[r + n];
            vlane sum[TILE] = {0};
            add_products(sum, rows, weights, 0, vectors);
            vsum4((number *)f->predictions + i + r, sum);
        }
    }
    return end;
}
