/* The core's integers: from samples to features and targets, and from predictions to outputs. */

enum { UNUSABLE = 1 << 30 }; /* stands for a feature or target that is not finite, or is out of range and must halt */
#define IS_USABLE(value) ((value) != UNUSABLE)
#define BAD_FEATURE KAF_HALT_INPUT_RANGE
#define BAD_TARGET KAF_HALT_TARGET_RANGE

/* How bad a raw value is. */
enum { IN_RANGE, OUT_OF_RANGE, NOT_FINITE = 3 };

INLINE double power_of_two(int exponent) {
    const union {
        uint64_t bits;
        double value;
    } power = {(uint64_t)(1023 + exponent) << 52};
    return power.value;
}

/* Rounds a scaled sample half away from zero, and clamps it to +-largest. */
INLINE int64_t to_raw(double scaled, double largest, int64_t *fault) {
    const double size = fabs(scaled) + 0.5;
    *fault |= (size >= largest + 1 ? OUT_OF_RANGE : 0) | (size < INFINITY ? 0 : NOT_FINITE);
    return copysign(size < largest ? size : largest, scaled);
}

/* Converts `count` samples from `first` backwards, less the offset or less the sample before. */
INLINE int64_t to_features(const kaf_filter *f, const void *x, const kaf_sample_type type, int64_t first,
                           const bool differences, int count, lane *restrict to) {
    const kaf_core_format *format = &f->format;
    const double scale = power_of_two(-f->codes.input_exponent), largest = top_of(format->raw_bits);
    const int bits = format->feature_bits, difference_bits = bits + format->gamma_shift - format->gamma_bits + 2;
    const int64_t offset = f->codes.input_offset, gamma = format->word_bits ? 1 << format->gamma_shift : f->codes.gamma;
    const int64_t tolerated = f->codes.saturate_inputs ? OUT_OF_RANGE : IN_RANGE;
    const rounding scaled = rounding_by(format->gamma_shift);
    const int channels = f->schedule.channels;
    int64_t worst = 0;
    for (int i = 0; i < count; i++) {
        int64_t fault = 0, difference = to_raw(sample_at(x, type, first - i) * scale, largest, &fault);
        difference -= differences ? to_raw(sample_at(x, type, first - i - channels) * scale, largest, &fault) : offset;
        const int64_t whole = rounded(saturated(difference, difference_bits) * gamma, scaled);
        fault |= saturated(whole, bits) != whole;
        to[i] = fault > tolerated ? UNUSABLE : saturated(whole, bits);
        worst |= fault;
    }
    return worst > tolerated;
}

INLINE bool prepare(kaf_filter *f, const kaf_rows *rows, const kaf_sample_type type, int64_t start, int count) {
    const void *x = rows->x, *y = rows->y;
    const int channels = f->schedule.channels, bits = f->format.target_bits;
    const int values = (count + f->parts[KERNEL_PART].ages - 1) * channels;
    const int64_t first = newest_of(f, rows, start), last = first + count * channels - 1;
    lane *to = part_row(f, KERNEL_PART, count - 1);
    int64_t unusable = f->parts[KERNEL_PART].differences ? to_features(f, x, type, last, true, values, to)
                                                         : to_features(f, x, type, last, false, values, to);

    const double scale = power_of_two(-f->codes.target_exponent), largest = top_of(f->format.raw_bits);
    const int64_t tolerated = f->codes.saturate_targets ? OUT_OF_RANGE : IN_RANGE, offset = f->codes.target_offset;
    number *restrict bases = f->bases, *restrict targets = f->targets, faults[CHUNK];
    for (int i = 0; i < count; i++) bases[i] = offset, targets[i] = faults[i] = 0;
    if (f->schedule.difference_target)
        for (int i = 0; i < count; i++)
            bases[i] = to_raw(sample_at(x, type, first + i * channels) * scale, largest, &faults[i]);
    for (int i = 0; y && i < count; i++)
        targets[i] = to_raw(sample_at(y, type, start + i) * scale, largest, &faults[i]) - bases[i];
    for (int i = 0; i < count; i++) {
        const bool bad = (faults[i] | (saturated(targets[i], bits) != targets[i])) > tolerated;
        targets[i] = bad ? UNUSABLE : saturated(targets[i], bits);
        unusable |= bad;
    }
    return !unusable;
}

static int finish(kaf_filter *f, const kaf_rows *rows, int64_t start, int first, int end) {
    const number *bases = f->bases, *predictions = f->predictions;
    const double scale = power_of_two(f->codes.target_exponent);
    for (int i = first; i < end; i++) {
        const float output = (double)(bases[i] + predictions[i]) * scale;
        if (rows->out_type == KAF_SAMPLE_FLOAT32) ((float *)rows->out)[start + i] = output;
        else ((double *)rows->out)[start + i] = output;
    }
    return end;
}

static void follow_carrier(kaf_filter *f, int first, int end, bool gap) { (void)f, (void)first, (void)end, (void)gap; }
