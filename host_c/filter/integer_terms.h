/* The core's integers: each row's gain, and the coefficients of its correction terms. */

enum { COARSE_TAP_FRACTION = 7 }; /* of a linear slot's value, as these see it */

/* The product of two rows' linear slots, with that many bits below the point. */
INLINE int64_t linear_product(const kaf_filter *f, const lane *newer, const lane *older, int fraction) {
    const int shift = f->format.tap_fraction - COARSE_TAP_FRACTION, down = 2 * COARSE_TAP_FRACTION - fraction;
    if (!f->linear_slots) return 0;
    vlane sum = {0};
    for (int v = 0; v < linear_vectors(f); v++) sum += (((vlane *)newer)[v] >> shift) * (((vlane *)older)[v] >> shift);
    return down > 0 ? vsum(sum) >> down : vsum(sum) * (INT64_C(1) << -down);
}

INLINE number gain_of(const kaf_filter *f, int r, int64_t kernel_norm) {
    const kaf_core_format *format = &f->format;
    if (f->codes.constant_gain) return capped(f->codes.eta, format->gain_bits);
    const lane *values = values_of(f, r);
    const int64_t divisor = f->codes.eps + kernel_norm + linear_product(f, values, values, format->norm_fraction);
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
    int64_t product = saturated(linear_product(f, newer, older, 2 * format->kernel_fraction), format->overlap_bits);
    for (int j = f->linear_lanes; j < slot_vectors(f) * LANES; j++) product += (int64_t)newer[j] * older[j];
    const int64_t high = gain * (product >> LOW), low = gain * (product & ((1 << LOW) - 1));
    if (shift > LOW) return rounded(high + (low >> LOW), rounding_by(shift - LOW));
    return rounded(saturated(high, 33) * (1 << LOW) + low, rounding_by(shift));
}

/* Adds the linear slots' share to the products of `term_products`. */
static void add_linear_products(kaf_filter *f, int count, level (*overlaps)[GROUP]) {
    enum { EXACT = 500 }; /* float32 holds any sum of 65 products of values below this */
    const int shift = f->format.tap_fraction - COARSE_TAP_FRACTION, reach = reach_of(f);
    const int fraction = 2 * f->coarse.fraction, down = 2 * COARSE_TAP_FRACTION - fraction;
    const int32_t top = top_of(f->format.overlap_bits);
    void *const *values = rows_of(f, VALUES), *const *levels = rows_of(f, LEVELS);
    vmask large = {0};
    for (int r = -reach; r < count; r++)
        for (int v = 0; v < linear_vectors(f); v++) {
            const vlane coarse = ((vlane *)values[r])[v] >> shift;
            large |= (coarse > EXACT) | (coarse < -EXACT);
            ((vlevel *)levels[r])[v] = __builtin_convertvector(coarse, vlevel);
        }
    level products[KAF_MAX_TERMS + LAGS][GROUP];
    if (!vany(large)) term_products(f, count, 0, linear_vectors(f), products);
    for (int i = 0; i < reach; i++) {
        int32_t sums[GROUP];
        if (vany(large))
            for (int r = 0; r < count; r++) sums[r] = linear_product(f, values[r], values[r - 1 - i], fraction);
        else
            for (int r = 0; r < count; r++) sums[r] = (int32_t)products[i][r] >> down;
        for (int r = 0; f->schedule.terms >> i & 1 && r < count; r++)
            overlaps[i][r] += sums[r] > top ? top : sums[r] < ~top ? ~top : sums[r];
    }
}

/* terms[i][r] multiplies the error of the row i + 1 before row r. `gains` is indexed from the same first row. */
static void find_terms(kaf_filter *f, int count, const number *gains, number (*terms)[GROUP]) {
    const kaf_core_format *format = &f->format;
    const int reach = reach_of(f), bits = format->term_bits + 1, whole_tiles = (count + TILE - 1) / TILE * TILE;
    if (!f->coarse.count) {
        for (int i = 0; i < reach; i++)
            for (int r = 0; r < count; r++) {
                const int64_t gain = f->schedule.terms >> i & 1 ? gains[r - 1 - i] : 0;
                terms[i][r] = saturated(exact_term(f, gain, values_of(f, r), values_of(f, r - 1 - i)), bits);
            }
        return;
    }
    /* Doubles hold these products exactly, and vectorise where 64-bit integers do not. */
    const double scale = power_of_two(format->term_fraction - format->gain_fraction - 2 * f->coarse.fraction);
    const double limit = 1 << format->term_bits;
    level overlaps[KAF_MAX_TERMS + LAGS][GROUP];
    round_kernels(f, 0, count);
    if (f->now.size) term_products(f, count, linear_vectors(f), slot_vectors(f), overlaps);
    else memset(overlaps, 0, reach * sizeof *overlaps);
    if (f->linear_slots) add_linear_products(f, count, overlaps);
    for (int i = 0; i < reach; i++)
        for (int r = 0; r < whole_tiles; r++) {
            const double product = (double)(int32_t)gains[r - 1 - i] * overlaps[i][r];
            const double term = product * scale + (limit + 0.5), below = term < 2 * limit - 1 ? term : 2 * limit - 1;
            terms[i][r] = (int32_t)(below > 0 ? below : 0) - (int32_t)limit;
        }
}
