/* Fraser and Leong's datapath, bit for bit. Every number is a word with `kernel_fraction` bits below the point. */

enum { EXPONENT_BITS = 3 }; /* the exponential's table ends at exp(-2 ** this) */

INLINE int64_t narrowed(const kaf_core_format *format, int64_t value, int shift) {
    return (value + (format->rounding ? INT64_C(1) << shift >> 1 : 0)) >> shift;
}

INLINE int64_t word_product(const kaf_core_format *format, int64_t a, int64_t b) {
    return narrowed(format, a * b, format->kernel_fraction);
}

INLINE bool is_word(const kaf_core_format *format, int64_t value) { return saturated(value, format->word_bits) == value; }

/* A table's value for an argument of `bits` bits. Its entries lie `stride` apart. */
INLINE int64_t table_value(const kaf_core_format *format, const int32_t *table, int stride, int64_t argument, int bits) {
    const int rest = bits - format->exponential_bits, place = argument >> rest;
    const int64_t value = table[place * stride];
    if (!format->interpolated || place + 1 == 1 << format->exponential_bits) return value;
    return value - narrowed(format, (value - table[(place + 1) * stride]) * (argument & ((1 << rest) - 1)), rest);
}

/* Zero wherever the paper's words would wrap round. */
INLINE lane paper_kernel(const kaf_filter *f, const lane *x, int entry) {
    const kaf_core_format *format = &f->format;
    const int bits = format->kernel_fraction + EXPONENT_BITS;
    int64_t distance = 0;
    for (int i = 0; i < f->schedule.features; i++) {
        const int64_t difference = x[f->places[i]] - CENTRE(f, entry, i);
        distance += word_product(format, difference, difference);
    }
    if (!is_word(format, distance)) return 0;
    const int64_t argument = word_product(format, distance, f->codes.gamma);
    return argument >> bits ? 0 : table_value(format, &f->kernel_table[1].kernel, 2, argument, bits);
}

static void paper_evaluate(kaf_filter *f, int first, int count, int first_vector, int end_vector) {
    for (int r = 0; r < count; r++)
        for (int j = first_vector * LANES; j < end_vector * LANES; j++) {
            const lane kernel = VISIBLE(f, j) ? paper_kernel(f, features_of(f, first + r), j) : 0;
            kernels_of(f, r)[j] = kernel;
            set_bit(rows_of(f, HITS)[r], j, kernel >= f->codes.mu0);
        }
}

/* The prediction, or OVERFLOWED if it or a weight overflows. */
INLINE number paper_weigh(const kaf_filter *f, const number *weights, const lane *kernels) {
    number sum = 0;
    for (int j = 0; j < f->now.size; j++) {
        if (!is_word(&f->format, weights[j])) return OVERFLOWED;
        sum += word_product(&f->format, weights[j], kernels[j]);
    }
    return is_word(&f->format, sum) ? sum : OVERFLOWED;
}

/* Saturates, and notes whether that changed anything. */
INLINE number to_word(const kaf_core_format *format, number value, bool *changed) {
    *changed |= !is_word(format, value);
    return saturated(value, format->word_bits);
}

static int paper_learn(kaf_filter *f, int first, int count) {
    const kaf_core_format *format = &f->format;
    number *predictions = (number *)f->predictions + first, *weights = f->array[WEIGHTS];
    for (int r = 0; r < count; r++) {
        const lane *kernels = kernels_of(f, r), *due = kernels_of(f, r - f->depth);
        const number due_step = update_of(f, f->now.row + r - f->depth)->steps[0];
        for (int j = 0; j < f->now.size; j++) weights[j] += word_product(format, due_step, due[j]);
        if ((predictions[r] = paper_weigh(f, weights, kernels)) == OVERFLOWED) return r;
        number norm = f->codes.eps;
        for (int j = 0; j < f->now.size; j++) norm += word_product(format, kernels[j], kernels[j]);
        const int bits = format->word_bits;
        const number reciprocal = table_value(format, f->reciprocal_table, 1, capped(norm, bits), bits);
        bool wrapped = false;
        const number error = to_word(format, ((number *)f->targets)[first + r] - predictions[r], &wrapped);
        const number scaled = to_word(format, word_product(format, error, f->codes.eta), &wrapped);
        const number step = to_word(format, word_product(format, scaled, reciprocal), &wrapped);
        if (wrapped && !format->rounding) return r;
        *update_of(f, f->now.row + r) = (update){.steps = {step}};
    }
    return count;
}

/* The pending updates are summed before they are rounded, as the host does for the gateware. */
static int paper_predict(kaf_filter *f, int first, int end) {
    number *weights = delayed_weights(f, 0, f->depth);
    for (int j = 0; j < f->now.size; j++) {
        number change = 0;
        for (int r = 1 - f->depth; r < 0; r++) change += update_of(f, f->now.row + r)->steps[0] * kernels_of(f, r)[j];
        weights[j] += rounded(change, rounding_by(f->format.kernel_fraction));
    }
    for (int i = first; i < end; i++) {
        paper_evaluate(f, i, 1, 0, entry_vectors(f));
        ((number *)f->predictions)[i] = paper_weigh(f, weights, kernels_of(f, 0));
    }
    return end;
}
