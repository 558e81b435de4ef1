/* The core's integers: the slicer, and the phase loop in the formats of pynq_kaf/cores/filter_phase.py. */

enum {
    PHASE_BITS = 26,
    FREQUENCY_SHIFT = 10,
    SYMBOL_BITS = 11,
    SYMBOL_FRACTION = 6,
    TURNED_BITS = 18,
    TURNED_SHIFT = 6,
    COSINE_BITS = 10,
    COSINE_FRACTION = 16,
};

/* The nearest level to a value, as an odd multiple of 2 ** shift. */
INLINE int64_t nearest_level(const kaf_filter *f, int64_t value, int shift) {
    const int64_t top = f->schedule.levels - 1, odd = (value >> (shift + 1)) * 2 + 1;
    return odd > top ? top : odd < -top ? -top : odd;
}

/* Turns each pair of raw channels back by its phase. */
static void turn_samples(const kaf_filter *f, int64_t *raws, int samples) {
    const saved *phases = f->array[PHASES];
    const int size = 1 << COSINE_BITS, pairs = f->schedule.channels / 2;
    for (int n = 0; n < samples; n++) {
        const int angle = phases[n] >> (PHASE_BITS - COSINE_BITS);
        const int64_t cosine = f->format.cosines[angle & (size - 1)];
        const int64_t sine = f->format.cosines[(angle - size / 4) & (size - 1)];
        for (int pair = 0; pair < pairs; pair++, raws += 2) {
            const int64_t real = raws[0] >> (RAW_FLAG_BITS + TURNED_SHIFT), imaginary = raws[1] >> (RAW_FLAG_BITS + TURNED_SHIFT);
            const int64_t i = saturated(real, TURNED_BITS), q = saturated(imaginary, TURNED_BITS);
            const int shift = COSINE_FRACTION - TURNED_SHIFT;
            raws[0] = flagged((i * cosine + q * sine) >> shift, (raws[0] & FLAGS) | (i != real));
            raws[1] = flagged((q * cosine - i * sine) >> shift, (raws[1] & FLAGS) | (q != imaginary));
        }
    }
}

/* Through a gap, the carrier turns on as it did. */
static void follow_carrier(kaf_filter *f, int first, int end, bool gap) {
    const number *predictions = f->predictions;
    saved *phases = (saved *)f->array[PHASES] + phases_of(f);
    int32_t frequency = f->now.frequency;
    for (int i = first; i < end; i++) {
        int64_t z[2] = {0};
        for (int o = 0; o < 2 && !gap; o++)
            z[o] = saturated(predictions[2 * i + o] * (1 << SYMBOL_FRACTION) >> f->codes.level_shift, SYMBOL_BITS);
        const int64_t lead = z[1] * nearest_level(f, z[0], SYMBOL_FRACTION) - z[0] * nearest_level(f, z[1], SYMBOL_FRACTION);
        const int64_t kick = lead * f->codes.phase_gain;
        frequency = (uint32_t)(frequency + kick);
        phases[i] = (phases[i - 1] + (frequency >> FREQUENCY_SHIFT) + kick) & ((1 << PHASE_BITS) - 1);
    }
    f->now.frequency = frequency;
}
