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
    void *const *values;
    int vectors, delay;
    number eta, eps;
    bool normalised;
} learning;

/* For TILE rows: sums[0] gets their gains, and sums[lag] their products with the row that far back. */
INLINE void summarise(const learning *with, int r, const bool plain, level (*sums)[GROUP]) {
    void *const *rows = with->values + r;
    if (plain || with->delay <= LOOKAHEAD) lagged_products(rows, 0, with->vectors, 0, LOOKAHEAD + 1, &sums[0][r]);
    else lagged_products(rows, 0, with->vectors, 0, 1, &sums[0][r]);
    tile_numbers *gains = (tile_numbers *)&sums[0][r];
    const tile_numbers norm = *gains, divisor = norm + with->eps, zero = {0};
    if (with->normalised) *gains = (tile_numbers)((__typeof__(divisor > 0))(with->eta / divisor) & (divisor > 0));
    else *gains = with->eta + zero;
    UNROLL for (int lag = 1; lag <= LOOKAHEAD; lag++)
        if (!plain && lag < with->delay) *(tile_numbers *)&sums[lag][r] = zero;
    /* A norm that overflows would stop all learning unseen. This turns the prediction into NaN. */
    *(tile_numbers *)&sums[LOOKAHEAD][r] += norm * 0;
}

/* Adds the updates that are due to each output's weights, and finds their products with the row's values. */
INLINE void update_and_weigh(vlane *const *weights, const int outputs, ptrdiff_t vectors, const vlane *due,
                             const number *steps, const vlane *values, number *products) {
#define WEIGH(v, into)                                                                          \
    do {                                                                                        \
        const vlane change = due[v], value = values[v];                                         \
        UNROLL for (int o = 0; o < outputs; o++) {                                              \
            const vlane weight = weights[o][v] = vfma(vsplat(steps[o]), change, weights[o][v]); \
            into;                                                                               \
        }                                                                                       \
    } while (0)
    vlane even[KAF_MAX_OUTPUTS], odd[KAF_MAX_OUTPUTS];
    WEIGH(0, even[o] = weight * value);
    if (vectors > 1) {
        WEIGH(1, odd[o] = weight * value);
        ptrdiff_t v = 2;
        for (; v + 1 < vectors; v += 2) {
            WEIGH(v, even[o] = vfma(weight, value, even[o]));
            WEIGH(v + 1, odd[o] = vfma(weight, value, odd[o]));
        }
        if (v < vectors) WEIGH(v, even[o] = vfma(weight, value, even[o]));
        UNROLL for (int o = 0; o < outputs; o++) even[o] += odd[o];
    }
    if (outputs == 1) {
        *products = vsum(even[0]);
        return;
    }
    /* The even lanes sum the first output, and the odd ones the second. */
    const vmask lanes = LANE_INDICES, is_odd = (lanes & 1) != 0;
    vlane sums = __builtin_shuffle(even[0], even[1], lanes + (is_odd & (int)LANES)) +
                 __builtin_shuffle(even[0], even[1], (lanes ^ 1) + (is_odd & (int)LANES));
    UNROLL for (int step = 2; step < LANES; step *= 2) sums += __builtin_shuffle(sums, lanes ^ step);
    products[0] = sums[0], products[1] = sums[1];
}

/* `plain` is a weight delay of 1, with targets. If `held` is not 0, it is the number of vectors in a row, and the
   weights stay in registers. */
INLINE void learn_with(kaf_filter *f, int first, int count, const int outputs, const bool plain, const int held) {
    const learning with = {rows_of(f, VALUES), held ? held : slot_vectors(f), f->schedule.weight_delay,
                           f->real.eta, f->real.eps, f->real.method != KAF_FILTER_LMS};
    const int depth = plain ? LOOKAHEAD + 1 : f->depth, reach = plain ? 0 : reach_of(f);
    const bool deciding = !plain && f->deciding;
    const size_t row = f->now.row, wrap = f->ring_rows - 1;
    update *updates = f->array[UPDATES];
    number *targets = (number *)f->targets + first * outputs, *predictions = (number *)f->predictions + first * outputs;
    const double *bases = (double *)f->bases + first * outputs;
    level sums[LOOKAHEAD + 1][GROUP], products[KAF_MAX_TERMS + LAGS][GROUP];
    if (reach) {
        if (f->coarse.count) round_kernels(f, 0, count);
        term_products(f, count, 0, slot_vectors(f), products);
    }

    vlane registers[KAF_MAX_OUTPUTS][MAX_HELD], *weights[KAF_MAX_OUTPUTS];
    number clips[KAF_MAX_OUTPUTS], recent[KAF_MAX_OUTPUTS][LOOKAHEAD + 1]; /* steps, newest first */
    number history[KAF_MAX_OUTPUTS][KAF_MAX_TERMS + GROUP];                /* and oldest first */
    UNROLL for (int o = 0; o < outputs; o++) {
        weights[o] = (vlane *)numbers_of(f, WEIGHTS, o), clips[o] = f->real.clips[o];
        UNROLL for (int v = 0; v < held; v++) registers[o][v] = weights[o][v];
        UNROLL for (int i = 0; i <= LOOKAHEAD; i++) recent[o][i] = updates[(row - 1 - i) & wrap].steps[o];
        for (int i = 1; i <= reach; i++) history[o][KAF_MAX_TERMS - i] = updates[(row - i) & wrap].steps[o];
    }

    vlane *const in_use[] = {held ? registers[0] : weights[0], held ? registers[1] : weights[outputs - 1]};
    summarise(&with, 0, plain, sums);
    for (int r = 0; r < count; r++) {
        /* The next tile's sums fill the time in which this one's rows wait for each other. */
        if (r % TILE == 0 && r + TILE < count) summarise(&with, r + TILE, plain, sums);
        update *latest = &updates[(row + r) & wrap];
        number due[KAF_MAX_OUTPUTS], weighed[KAF_MAX_OUTPUTS];
        UNROLL for (int o = 0; o < outputs; o++)
            due[o] = plain ? recent[o][LOOKAHEAD] : updates[(row + r - depth) & wrap].steps[o];
        update_and_weigh(in_use, outputs, with.vectors, with.values[r - depth], due, with.values[r], weighed);
        UNROLL for (int o = 0; o < outputs; o++) {
            number missing = sums[LOOKAHEAD][r] * recent[o][LOOKAHEAD - 1], *steps = history[o] + KAF_MAX_TERMS;
            UNROLL for (int i = LOOKAHEAD - 1; i > 0; i--) missing = fused(sums[i][r], recent[o][i - 1], missing);
            const number lagging = weighed[o];
            const int at = r * outputs + o;
            number prediction = lagging + missing;
            if (deciding) targets[at] = decision(f, bases[at] + prediction) - bases[at];
            number error = (targets[at] - missing) - lagging;
            if (__builtin_expect(magnitude(error) > clips[o], 0)) error = error > 0 ? clips[o] : -clips[o];
            if (reach) {
                number correction = 0;
                for (int i = reach - 1; i > 0; i--) correction += products[i][r] * steps[r - 1 - i];
                correction = fused(products[0][r], recent[o][0], correction);
                prediction += correction, error -= correction;
            }
            predictions[at] = prediction;
            UNROLL for (int i = LOOKAHEAD; i > 0; i--) recent[o][i] = recent[o][i - 1];
            latest->steps[o] = recent[o][0] = sums[0][r] * error;
            if (!plain) latest->errors[o] = error, latest->gain = sums[0][r], steps[r] = recent[o][0];
        }
    }
    UNROLL for (int o = 0; o < outputs; o++)
        UNROLL for (int v = 0; v < held; v++) weights[o][v] = registers[o][v];
}

INLINE void learn_outputs(kaf_filter *f, int first, int count, const int outputs) {
    switch (f->schedule.weight_delay > 1 || f->deciding ? -1 : slot_vectors(f)) {
    case -1: learn_with(f, first, count, outputs, false, 0); break;
    case 1: learn_with(f, first, count, outputs, true, 1); break;
    case 2: learn_with(f, first, count, outputs, true, 2); break;
    case 3: learn_with(f, first, count, outputs, true, 3); break;
    case MAX_HELD: learn_with(f, first, count, outputs, true, MAX_HELD); break;
    default: learn_with(f, first, count, outputs, true, 0);
    }
}

static int learn(kaf_filter *f, int first, int count) {
    if (f->schedule.outputs == 1) learn_outputs(f, first, count, 1);
    else learn_outputs(f, first, count, 2);
    return count;
}

/* Adds the products of each of TILE rows and `with`, over vectors `first` to `end`. */
INLINE void add_products(vlane *sum, const vlane *const *rows, const number *with, int first, int end) {
    for (int v = first; v < end; v++)
        UNROLL for (int r = 0; r < TILE; r++) sum[r] = vfma(rows[r][v], ((const vlane *)with)[v], sum[r]);
}

static int predict(kaf_filter *f, int first, int end) {
    const int vectors = slot_vectors(f), outputs = f->schedule.outputs;
    const number *weights[KAF_MAX_OUTPUTS];
    for (int o = 0; o < outputs; o++) weights[o] = delayed_weights(f, o, 1);
    for (int i = first; i < end; i += f->group_rows) {
        const int count = smaller(f->group_rows, end - i);
        evaluate_slots(f, i, count);
        void *const *values = rows_of(f, VALUES);
        for (int r = 0; r < count; r += TILE) {
            const vlane *rows[TILE];
            UNROLL for (int n = 0; n < TILE; n++) rows[n] = values[r + n];
            number *predictions = (number *)f->predictions + (i + r) * outputs, sums[KAF_MAX_OUTPUTS][TILE];
            for (int o = 0; o < outputs; o++) {
                vlane sum[TILE] = {0};
                add_products(sum, rows, weights[o], 0, vectors);
                vsum4(outputs == 1 ? predictions : sums[o], sum);
            }
            UNROLL for (int n = 0; n < TILE * KAF_MAX_OUTPUTS; n++)
                if (outputs > 1) predictions[n] = sums[n % KAF_MAX_OUTPUTS][n / KAF_MAX_OUTPUTS];
        }
    }
    return end;
}
