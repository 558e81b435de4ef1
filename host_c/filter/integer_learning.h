/* The core's integers: predictions and weight updates. */

/* Adds `step * due` to the accumulators, and sets `plain` to the product of the weights and `kernels`. False if
   that or a weight overflows. A weight is biased to be positive, as AVX2 has no signed shift of 64 bits. */
INLINE bool update_and_weigh(const kaf_filter *f, const lane *due, number step, const lane *kernels, number *plain,
                             const bool frozen) {
    const kaf_core_format *format = &f->format;
    const rounding to_weight = rounding_by(format->kernel_fraction + format->step_fraction - format->weight_fraction);
    const int64_t bias = INT64_C(1) << (format->weight_bits - 1), added = to_weight.half + (bias << to_weight.down);
    vi64 *accumulators = f->array[WEIGHTS];
    vu64 sum = {0}, seen = {0};
    for (int v = 0, vectors = (f->now.size + LANES_64 - 1) / LANES_64; v < vectors; v++) {
        const vi64 accumulator = accumulators[v] + vmul_narrow(vload_wide(due + v * LANES_64), vsplat(step));
        if (!frozen) accumulators[v] = accumulator;
        const vu64 biased = (((vu64)accumulator << to_weight.up) + added) >> to_weight.down;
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
    const int shift = lead + format->eta_fraction + format->reciprocal_fraction - format->norm_fraction - format->gain_fraction;
    return capped(rounded(f->codes.eta * reciprocal, rounding_by(shift)), format->gain_bits);
}

/* A term from whole kernel values. `gain * product` can pass 64 bits, so the product is taken in two parts. */
static int64_t exact_term(const kaf_filter *f, int64_t gain, const lane *newer, const lane *older) {
    enum { LOW = 24 };
    const kaf_core_format *format = &f->format;
    const int shift = format->gain_fraction + 2 * format->kernel_fraction - format->term_fraction;
    int64_t product = 0;
    for (int j = 0; j < vectors_of(f) * LANES; j++) product += (int64_t)newer[j] * older[j];
    const int64_t high = gain * (product >> LOW), low = gain * (product & ((1 << LOW) - 1));
    if (shift > LOW) return rounded(high + (low >> LOW), rounding_by(shift - LOW));
    return rounded((capped(high, 32) << LOW) + low, rounding_by(shift));
}

INLINE number correction_of(const kaf_filter *f, int64_t row, level (*products)[GROUP], int r) {
    const kaf_core_format *format = &f->format;
    const rounding to_term = rounding_by(format->gain_fraction + 2 * f->coarse.fraction - format->term_fraction);
    int64_t sum = 0;
    for (uint64_t terms = f->schedule.terms; terms; terms &= terms - 1) {
        const int i = __builtin_ctzll(terms);
        const update *pending = update_of(f, row - 1 - i);
        const int64_t term = f->coarse.count ? rounded(pending->gain * (int32_t)products[i][r], to_term)
                                             : exact_term(f, pending->gain, kernels_of(f, row), kernels_of(f, row - 1 - i));
        sum += capped(term, format->term_bits) * pending->error;
    }
    return rounded(sum, rounding_by(format->term_fraction));
}

static int learn(kaf_filter *f, int first, int count) {
    const kaf_core_format *format = &f->format;
    const rounding to_step = rounding_by(format->gain_fraction - format->step_fraction);
    const number *targets = (number *)f->targets + first, clip = f->codes.clip;
    number gains[GROUP], *predictions = (number *)f->predictions + first;
    level products[64 + LAGS][GROUP];
    for (int r = 0; r < count; r++) gains[r] = gain_of(f, look_up(f, f->now.row + r));
    if (f->schedule.terms && f->coarse.count) {
        round_kernels(f, f->now.row, count);
        term_products(f, count, products);
    }
    for (int r = 0; r < count; r++) {
        const int64_t row = f->now.row + r, due = row - f->depth;
        number plain;
        if (!update_and_weigh(f, kernels_of(f, due), update_of(f, due)->step, kernels_of(f, row), &plain, false)) return r;
        const number correction = correction_of(f, row, products, r), miss = targets[r] - plain;
        const number error = (miss > clip ? clip : miss < -clip ? -clip : miss) - correction;
        if (saturated(error, format->error_bits) != error) return r;
        *update_of(f, row) = (update){error, gains[r], saturated(rounded(gains[r] * error, to_step), format->step_bits)};
        predictions[r] = plain + correction;
    }
    return count;
}

static int predict(kaf_filter *f, int first, int end) {
    const int64_t row = f->now.row, due = row - f->depth;
    for (int i = first; i < end; i += GROUP) {
        const int count = smaller(GROUP, end - i);
        evaluate(f, i, count, 0, vectors_of(f));
        for (int r = 0; r < count; r++) look_up(f, row + r);
        for (int r = 0; r < count; r++)
            if (!update_and_weigh(f, kernels_of(f, due), update_of(f, due)->step, kernels_of(f, row + r),
                                  (number *)f->predictions + i + r, true))
                return i + r;
    }
    return end;
}
