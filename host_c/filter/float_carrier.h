/* Floating point: the slicer, and the phase loop that follows a turning carrier. A chunk is at most
   KAF_PHASE_DELAY rows, so all its phases are known before it starts. */

static const double PHASE_GAIN = 0x1p-8, FREQUENCY_GAIN = 0x1p-18;

/* The level that is nearest to an output. */
INLINE double decision(const kaf_filter *f, double output) {
    const double unit = f->real.level_unit, top = f->schedule.levels - 1, odd = 2 * floor(output * (0.5 / unit)) + 1;
    return (odd > top ? top : odd < -top ? -top : odd) * unit;
}

/* The cosine and sine, within 1e-14, from Taylor's series for a quarter of the angle. Unlike libm's, it vectorises. */
INLINE void cosine_and_sine(double angle, double *cosine, double *sine) {
    const double rounder = 0x1.8p52, turns = angle * (0.5 / M_PI);
    const double quarter = (turns - ((turns + rounder) - rounder)) * M_PI_2, square = quarter * quarter;
    double c = 1, s = 1;
    UNROLL for (int n = 16; n > 0; n -= 2) {
        c = fused(square * (-1.0 / (n * (n - 1))), c, 1);
        s = fused(square * (-1.0 / (n * (n + 1))), s, 1);
    }
    s *= quarter;
    const double half_cosine = c * c - s * s, half_sine = 2 * c * s;
    *cosine = half_cosine * half_cosine - half_sine * half_sine;
    *sine = 2 * half_cosine * half_sine;
}

/* Turns each pair of channels back by its phase, for `samples` samples from index `first` of x. */
INLINE void turn_samples(kaf_filter *f, const void *x, const kaf_sample_type type, int64_t first, int samples,
                         const int channels) {
    const double *restrict phases = f->array[PHASES];
    double *restrict to = f->raws;
    for (int n = 0; n < samples; n++) {
        double cosine, sine;
        cosine_and_sine(phases[n], &cosine, &sine);
        for (int i = n * channels; i < (n + 1) * channels; i += 2) {
            const double real = sample_at(x, type, first + i), imaginary = sample_at(x, type, first + i + 1);
            to[i] = fused(real, cosine, imaginary * sine), to[i + 1] = fused(imaginary, cosine, -real * sine);
        }
    }
}

/* Through a gap, the carrier turns on as it did. */
static void follow_carrier(kaf_filter *f, int first, int end, bool gap) {
    const number *predictions = f->predictions;
    const double *bases = f->bases, full_scale = f->schedule.levels * f->real.level_unit;
    const double scale = 2 / (full_scale * full_scale);
    double *phases = (double *)f->array[PHASES] + phases_of(f), phase = phases[first - 1], frequency = f->now.frequency;
    for (int i = first; i < end; i++) {
        const double real = bases[2 * i] + predictions[2 * i], imaginary = bases[2 * i + 1] + predictions[2 * i + 1];
        const double lead = gap ? 0 : (imaginary * decision(f, real) - real * decision(f, imaginary)) * scale;
        frequency += FREQUENCY_GAIN * lead;
        phases[i] = phase += frequency + PHASE_GAIN * lead;
    }
    f->now.frequency = frequency;
}
