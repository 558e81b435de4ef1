/* The core's integers: predictions and weight updates. */

/* Adds `step * due` to the accumulators, and sets `plain` to the product of the weights and `kernels`. False if
   that or a weight overflows. A weight is biased to be positive, as AVX2 has no signed shift of 64 bits. */
INLINE bool update_and_weigh(const kaf_core_format *format, vi64 *accumulators, int size, const lane *due, number step,
                             const lane *kernels, number *plain, const bool frozen) {
    const int shift = format->kernel_fraction + format->step_fraction - format->weight_fraction;
    const int64_t bias = INT64_C(1) << (format->weight_bits - 1), added = bias << shift;
    vu64 sum = {0}, seen = {0};
    for (int v = 0, vectors = (size + LANES_64 - 1) / LANES_64; v < vectors; v++) {
        const vi64 accumulator = accumulators[v] + vmul_narrow(vload_wide(due + v * LANES_64), vsplat(step));
        if (!frozen) accumulators[v] = accumulator;
        const vu64 biased = ((vu64)accumulator + added) >> shift;
        seen |= biased;
        sum += (vu64)vmul_narrow(vload_wide(kernels + v * LANES_64), (vi64)(biased - bias));
    }
    if (vany((seen >> format->weight_bits) != 0)) return false;
    *plain = rounded(vsum((vi64)sum), rounding_by(format->kernel_fraction + format->weight_fraction));
    return saturated(*plain, format->error_bits) == *plain;
}

INLINE number gain_of(const kaf_filter *f, int64_t norm) {
    const kaf_core_format *format = &f->format;
    const int64_t divisor = f->codes.eps + norm;
    const int lead = 63 - __builtin_clzll(divisor), bits = format->reciprocal_bits;
    const int32_t reciprocal = f->reciprocal_table[(divisor << bits >> lead) - (1 << bits)];
    const int shift =
        lead + format->eta_fraction + format->reciprocal_fraction - format->norm_fraction - format->gain_fraction;
    return capped(rounded(f->codes.eta * reciprocal, rounding_by(shift)), format->gain_bits);
}

/* A term from whole kernel values. `gain * product` can pass 64 bits, so the product is taken in two parts. */
static int64_t exact_term(const kaf_filter *f, int64_t gain, const lane *newer, const lane *older) {
    enum { LOW = 24 };
    const kaf_core_format *format = &f->format;
    const int shift = format->gain_fraction + 2 * format->kernel_fraction - format->term_fraction;
    int64_t product = 0;
    for (int j = 0; j < entry_vectors(f) * LANES; j++) product += (int64_t)newer[j] * older[j];
    const int64_t high = gain * (product >> LOW), low = gain * (product & ((1 << LOW) - 1));
    if (shift > LOW) return rounded(high + (low >> LOW), rounding_by(shift - LOW));
    return rounded((capped(high, 32) << LOW) + low, rounding_by(shift));
}

/* terms[i][r] multiplies the error of the row i + 1 before row r. `gains` is indexed from the same first row. */
static void find_terms(kaf_filter *f, int count, const number *gains, number (*terms)[GROUP]) {
    const kaf_core_format *format = &f->format;
    const int reach = reach_of(f), bits = format->term_bits;
    if (!f->coarse.count) {
        for (int i = 0; i < reach; i++)
            for (int r = 0; r < count; r++) {
                const int64_t gain = f->schedule.terms >> i & 1 ? gains[r - 1 - i] : 0;
                terms[i][r] = capped(exact_term(f, gain, kernels_of(f, r), kernels_of(f, r - 1 - i)), bits);
            }
        return;
    }
    const rounding to_term = rounding_by(format->gain_fraction + 2 * f->coarse.fraction - format->term_fraction);
    level products[KAF_MAX_TERMS + LAGS][GROUP];
    round_kernels(f, 0, count);
    term_products(f, count, products);
    for (int i = 0; i < reach; i++)
        for (int r = 0; r < (count + TILE - 1) / TILE * TILE; r++)
            terms[i][r] = capped(rounded((int64_t)(int32_t)gains[r - 1 - i] * (int32_t)products[i][r], to_term), bits);
}

static int learn(kaf_filter *f, int first, int count) {
    if (f->format.word_bits) return paper_learn(f, first, count);
    const kaf_core_format format = f->format;
    const rounding to_step = rounding_by(format.gain_fraction - format.step_fraction);
    const number *targets = (number *)f->targets + first, clip = f->codes.clip;
    const int reach = reach_of(f), depth = f->depth, size = f->now.size;
    const int64_t row = f->now.row;
    void *const *kernels = rows_of(f, VALUES);
    number *predictions = (number *)f->predictions + first, terms[KAF_MAX_TERMS][GROUP];
    number history[2][KAF_MAX_TERMS + GROUP + TILE], *gains = history[0] + KAF_MAX_TERMS, *errors = history[1] + KAF_MAX_TERMS;
    for (int i = 1; i <= reach; i++) gains[-i] = update_of(f, row - i)->gain, errors[-i] = update_of(f, row - i)->errors[0];
    for (int r = 0; r < count; r++) gains[r] = gain_of(f, look_up(f, r));
    for (int r = count; r < count + TILE; r++) gains[r] = 0;
    if (reach) find_terms(f, count, gains, terms);

    for (int r = 0; r < count; r++) {
        number plain, correction = 0;
        const number due = update_of(f, row + r - depth)->steps[0];
        if (!update_and_weigh(&format, f->array[WEIGHTS], size, kernels[r - depth], due, kernels[r], &plain, false))
            return r;
        for (int i = reach - 1; i >= 0; i--) correction += terms[i][r] * errors[r - 1 - i];
        correction = rounded(correction, rounding_by(format.term_fraction));
        const number miss = targets[r] - plain;
        const number error = errors[r] = (miss > clip ? clip : miss < -clip ? -clip : miss) - correction;
        if (saturated(error, format.error_bits) != error) return r;
        const number step = saturated(rounded(gains[r] * error, to_step), format.step_bits);
        *update_of(f, row + r) = (update){gains[r], {error}, {step}};
        predictions[r] = plain + correction;
    }
    return count;
}

static int predict(kaf_filter *f, int first, int end) {
    if (f->format.word_bits) return paper_predict(f, first, end);
    vi64 *weights = (vi64 *)delayed_weights(f, 0, 1);
    for (int i = first; i < end; i += f->group_rows) {
        const int count = smaller(f->group_rows, end - i);
        evaluate(f, i, count, 0, entry_vectors(f));
        for (int r = 0; r < count; r++) look_up(f, r);
        for (int r = 0; r < count; r++)
            if (!update_and_weigh(&f->format, weights, f->now.size, kernels_of(f, r), 0,
                                  kernels_of(f, r), (number *)f->predictions + i + r, true))
                return i + r;
    }
    return end;
}
