/* The core's integers: from samples to features, taps and targets, and from predictions to outputs. */

/* What can be wrong with a value. A raw sample has these in its low bits. */
enum { OUT_OF_RANGE = 1, NOT_FINITE = 2, FLAGS = 3 };

/* A row's `faults` hold a kaf_halt, or one of these. */
enum { HALT_MASK = 7, SATURATED = 8, GAP = 16 };

static const number OVERFLOWED = INT64_MIN; /* in place of a prediction */

INLINE double power_of_two(int exponent) {
    const union {
        uint64_t bits;
        double value;
    } power = {(uint64_t)(1023 + exponent) << 52};
    return power.value;
}

INLINE int64_t flagged(int64_t value, int64_t flags) { return value * (1 << RAW_FLAG_BITS) + flags; }

/* Rounds a scaled sample half away from zero, and clamps it to +-largest. One that is not finite becomes 0. */
INLINE int64_t to_raw(double scaled, double largest) {
    const double size = fabs(scaled) + 0.5;
    const int64_t raw = flagged(copysign(size < largest ? size : largest, scaled), size >= largest + 1);
    return size < INFINITY ? raw : NOT_FINITE;
}

#include "integer_carrier.h"

/* Fills a part from the raw samples that end at `last`, and its `flags` likewise. Returns all their flags. */
INLINE int convert_part(kaf_filter *f, const int part, const int64_t *last, int count) {
    const kaf_core_format *format = &f->format;
    const bool linear = part == LINEAR_PART;
    const int channels = f->schedule.channels, values = (count + f->parts[part].ages - 1) * channels;
    const int bits = linear ? format->tap_bits - f->codes.tap_cut : format->feature_bits;
    const int wide_bits = bits + format->gamma_shift - format->gamma_bits + 2;
    const int shift = linear ? f->codes.linear_shift : f->codes.kernel_shift;
    const int64_t gamma = format->word_bits ? 1 << format->gamma_shift : f->codes.gamma;
    const rounding scaled = rounding_by(format->gamma_shift);
    const int64_t *others = f->parts[part].differences ? last - channels : (int64_t *)f->offsets;
    const int period = f->parts[part].differences ? values : f->pattern;
    if (!f->parts[part].differences) others += period - 1;
    lane *restrict to = part_row(f, part, count - 1), *restrict flags = f->parts[part].flags, all = 0;
    for (int done = 0; done < values; done += period)
        for (int i = 0, end = smaller(period, values - done); i < end; i++) {
            const int64_t raw = last[-done - i], other = others[-i];
            const int64_t wide = ((raw >> RAW_FLAG_BITS) - (other >> RAW_FLAG_BITS)) >> shift;
            const int64_t whole = linear ? wide : rounded(saturated(wide, wide_bits) * gamma, scaled);
            const int64_t code = saturated(whole, bits);
            to[done + i] = code;
            all |= flags[done + i] = ((raw | other) & FLAGS) | (code != whole);
        }
    return all;
}

/* Fills the bases and the targets, and their `flags`. Returns all those flags. */
INLINE int convert_targets(kaf_filter *f, const kaf_rows *rows, const kaf_sample_type type, int64_t start, int count,
                           int64_t *restrict flags) {
    const kaf_core_format *format = &f->format;
    const double scale = power_of_two(-f->codes.target_exponent), largest = top_of(format->raw_bits);
    const int channels = f->schedule.channels, outputs = f->schedule.outputs, values = count * outputs;
    const int bits = f->codes.saturate_targets ? format->saturated_target_bits : format->target_bits;
    const int64_t first = newest_of(f, rows, start), *offsets = f->codes.target_offsets;
    const void *x = rows->x, *y = rows->y;
    number *restrict bases = f->bases, *restrict targets = f->targets, all = 0;
    if (!f->schedule.difference_target)
        for (int i = 0; i < values; i += 2)
            bases[i] = flagged(offsets[0], 0), bases[i + 1] = flagged(offsets[outputs - 1], 0);
    else if (channels == outputs)
        for (int i = 0; i < values; i++) bases[i] = to_raw(sample_at(x, type, first + i) * scale, largest);
    else
        for (int i = 0; i < values; i++)
            bases[i] = to_raw(sample_at(x, type, first + i / outputs * channels + i % outputs) * scale, largest);
    for (int i = 0; i < values; i++) all |= flags[i] = bases[i] & FLAGS, bases[i] >>= RAW_FLAG_BITS;
    for (int i = 0; y && i < values; i++) {
        const int64_t raw = to_raw(sample_at(y, type, start * outputs + i) * scale, largest);
        const int64_t whole = (raw >> RAW_FLAG_BITS) - bases[i];
        targets[i] = saturated(whole, bits);
        all |= flags[i] |= (raw & FLAGS) | (targets[i] != whole);
    }
    return all;
}

/* Gives each row of the chunk its `faults`. */
static void find_faults(kaf_filter *f, const int64_t *target_flags) {
    const int channels = f->schedule.channels, outputs = f->schedule.outputs, count = f->chunk_length;
    const bool tolerated[] = {f->codes.saturate_inputs, f->codes.saturate_targets, f->codes.saturate_taps};
    const int64_t *raws = f->raws;
    for (int i = 0, next = 0, last_gap = -1; i < count; i++) {
        for (; next < (i + f->schedule.taps) * channels; next++) last_gap = raws[next] & NOT_FINITE ? next : last_gap;
        const int at = (count - 1 - i) * channels;
        int flags[3] = {0}, faults = 0; /* in the order of the halts */
        for (int n = 0; n < f->schedule.features; n++) flags[0] |= f->parts[KERNEL_PART].flags[at + f->places[n]];
        for (int n = 0; n < outputs; n++) flags[1] |= target_flags[i * outputs + n];
        for (int n = 0; n < f->linear_taps; n++) flags[2] |= f->parts[LINEAR_PART].flags[at + n];
        for (int n = 2; n >= 0; n--)
            if (flags[n]) faults = !tolerated[n] ? KAF_HALT_INPUT_RANGE + n : faults ? faults : SATURATED;
        f->faults[i] = last_gap >= i * channels || flags[1] & NOT_FINITE ? GAP : faults;
    }
}

INLINE bool prepare(kaf_filter *f, const kaf_rows *rows, const kaf_sample_type type, int64_t start, int count) {
    const int samples = count + f->schedule.taps - 1, values = samples * f->schedule.channels;
    const double scale = power_of_two(-f->codes.input_exponent), largest = top_of(f->format.raw_bits);
    const int64_t first = newest_of(f, rows, start + count) - values;
    const void *x = rows->x;
    int64_t *restrict raws = f->raws, target_flags[CHUNK * KAF_MAX_OUTPUTS], all = 0;
    for (int i = 0; i < values; i++) all |= raws[i] = to_raw(sample_at(x, type, first + i) * scale, largest);
    if (has_phase_loop(f, rows)) turn_samples(f, raws, samples);
    all = (all & NOT_FINITE) | convert_targets(f, rows, type, start, count, target_flags);
    if (f->schedule.features) all |= convert_part(f, KERNEL_PART, raws + values - 1, count);
    if (f->linear_taps) all |= convert_part(f, LINEAR_PART, raws + values - 1, count);
    if (all) find_faults(f, target_flags);
    else memset(f->faults, 0, count);
    return !all;
}

/* A frozen row never halts. */
static kaf_halt fault_of(const kaf_filter *f, const kaf_rows *rows, int i) {
    return f->faults[i] == GAP ? KAF_HALT_INPUT_RANGE : rows->task == PREDICT ? 0 : f->faults[i] & HALT_MASK;
}

static int finish(kaf_filter *f, const kaf_rows *rows, int64_t start, int first, int end) {
    const number *bases = f->bases, *predictions = f->predictions;
    const double scale = power_of_two(f->codes.target_exponent);
    const int outputs = f->schedule.outputs;
    float *out = (float *)rows->out + start * outputs;
    int saturated_rows = 0, unfit = 0;
    for (int i = first * outputs; i < end * outputs; i++) {
        out[i] = (double)(int64_t)((uint64_t)bases[i] + predictions[i]) * scale;
        unfit |= predictions[i] == OVERFLOWED;
    }
    for (int i = first; i < end; i++) saturated_rows += f->faults[i] == SATURATED, unfit |= f->faults[i] & HALT_MASK;
    f->saturated += saturated_rows;
    for (int i = first * outputs; unfit && i < end * outputs; i++) {
        const int halt = f->faults[i / outputs] & HALT_MASK;
        const uint32_t word = KAF_SKIPPED | (halt ? halt : KAF_HALT_OVERFLOW);
        if (halt || predictions[i] == OVERFLOWED) memcpy(out + i, &word, sizeof word), f->unfit++;
    }
    return end;
}
