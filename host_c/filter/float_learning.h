/* Floating point: predictions and weight updates.

   Each prediction needs the step before it, so a plain loop waits for a sum across lanes in every row. Here the
   weights lag LOOKAHEAD rows more, and the missing updates come in through Eq. 18 of Fraser and Leong, whose
   products do not depend on the weights. Only a few scalar operations then link one row to the next. */

enum { LOOKAHEAD = LAGS - 1 };

typedef struct {
    number gains[GROUP];
    level ahead[LAGS][GROUP]; /* each row's product with itself, and with the LOOKAHEAD rows before it */
    level terms[64 + LAGS][GROUP];
} group_sums;

INLINE void summarise(kaf_filter *f, int count, group_sums *sums) {
    const int delay = f->schedule.weight_delay;
    const bool normalised = f->real.method != KAF_FILTER_LMS;
    const number eta = f->real.eta, eps = f->real.eps;
    for (int r = 0; r < count; r += TILE) {
        if (delay <= LOOKAHEAD) lagged_products(f, KERNELS, f->now.row + r, 0, LAGS, &sums->ahead[0][r]);
        else lagged_products(f, KERNELS, f->now.row + r, 0, 1, &sums->ahead[0][r]);
        typedef number tile __attribute__((vector_size(TILE * sizeof(number)), aligned(sizeof(number)), may_alias));
        const tile norm = *(tile *)&sums->ahead[0][r], divisor = norm + eps, zero = {0};
        const __typeof__(divisor > 0) positive = divisor > 0;
        *(tile *)&sums->gains[r] = eta + zero;
        if (normalised) *(tile *)&sums->gains[r] = (tile)((__typeof__(positive))(eta / divisor) & positive);
        UNROLL for (int lag = 1; lag <= LOOKAHEAD; lag++)
            if (lag < delay) *(tile *)&sums->ahead[lag][r] = zero;
        /* A norm that overflows would stop all learning unseen. This turns the prediction into NaN. */
        if (!has_unit_norm(f) || is_linear(f)) *(tile *)&sums->ahead[1][r] += norm * 0;
    }
    if (!f->schedule.terms) return;
    if (f->coarse.count) round_kernels(f, f->now.row, count);
    term_products(f, count, sums->terms);
}

/* Adds the update that is due to the weights, and returns their product with the row's kernels. */
INLINE number update_and_weigh(vlane *weights, int vectors, const vlane *due, number step, const vlane *kernels) {
    vlane even = {0}, odd = {0};
    int v = 0;
    for (; v + 1 < vectors; v += 2) {
        even = vfma(weights[v] = vfma(vsplat(step), due[v], weights[v]), kernels[v], even);
        odd = vfma(weights[v + 1] = vfma(vsplat(step), due[v + 1], weights[v + 1]), kernels[v + 1], odd);
    }
    if (v < vectors) even = vfma(weights[v] = vfma(vsplat(step), due[v], weights[v]), kernels[v], even);
    return vsum(even + odd);
}

INLINE void learn_with(kaf_filter *f, int first, int count, const group_sums *sums, const bool corrected) {
    const kaf_filter copy = {.slots = f->slots, .now.capacity = f->now.capacity,
                             .array = {[KERNELS] = f->array[KERNELS], [UPDATES] = f->array[UPDATES]}};
    const number *targets = (number *)f->targets + first, clip = f->real.clip;
    number *predictions = (number *)f->predictions + first;
    vlane *weights = f->array[WEIGHTS];
    const int vectors = vectors_of(f), depth = f->depth;
    const uint64_t terms = f->schedule.terms;
    int64_t row = f->now.row;
    number last = update_of(f, row - 1)->step, before = update_of(f, row - 2)->step;
    for (int r = 0; r < count; r++, row++) {
        number plain = update_and_weigh(weights, vectors, (vlane *)kernels_of(&copy, row - depth),
                                        update_of(&copy, row - depth)->step, (vlane *)kernels_of(&copy, row));
        plain = fused(sums->ahead[1][r], last, fused(sums->ahead[2][r], before, plain));
        number error = targets[r] - plain;
        if (__builtin_expect(magnitude(error) > clip, 0)) error = __builtin_copysign(clip, error);
        if (corrected) {
            number correction = 0;
            for (uint64_t left = terms & ~UINT64_C(1); left;) {
                const int i = 63 - __builtin_clzll(left);
                correction += sums->terms[i][r] * update_of(&copy, row - 1 - i)->step;
                left ^= UINT64_C(1) << i;
            }
            if (terms & 1) correction = fused(sums->terms[0][r], last, correction);
            plain += correction, error -= correction;
        }
        predictions[r] = plain;
        before = last, last = sums->gains[r] * error;
        *update_of(&copy, row) = (update){error, sums->gains[r], last};
    }
}

static int learn(kaf_filter *f, int first, int count) {
    group_sums sums;
    summarise(f, count, &sums);
    if (f->schedule.terms) learn_with(f, first, count, &sums, true);
    else learn_with(f, first, count, &sums, false);
    return count;
}

/* out[r] is the dot product of rows[r] and `with`. */
INLINE void tile_products(number *out, const vlane *const *rows, const number *with, int vectors) {
    vlane sum[TILE] = {0};
    for (int v = 0; v < vectors; v++)
        UNROLL for (int r = 0; r < TILE; r++) sum[r] = vfma(rows[r][v], ((const vlane *)with)[v], sum[r]);
    vsum4(out, sum);
}

static int predict(kaf_filter *f, int first, int end) {
    const number *weights = settled_weights(f);
    for (int i = first; i < end; i += GROUP) {
        const int count = smaller(GROUP, end - i);
        evaluate(f, i, count, 0, vectors_of(f));
        for (int r = 0; r < count; r += TILE) {
            const vlane *rows[TILE];
            UNROLL for (int n = 0; n < TILE; n++) rows[n] = (vlane *)kernels_of(f, f->now.row + r + n);
            tile_products((number *)f->predictions + i + r, rows, weights, vectors_of(f));
        }
    }
    return end;
}
