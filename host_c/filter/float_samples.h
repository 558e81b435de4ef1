/* Floating point: from samples to features and targets, and from predictions to outputs. Offsets and
   differences are taken in float64, before anything is narrowed. */

#define IS_USABLE(value) (magnitude(value) <= LARGEST)
#define BAD_FEATURE KAF_HALT_OVERFLOW /* finite, but too large for this type */
#define BAD_TARGET KAF_HALT_OVERFLOW

INLINE bool prepare(kaf_filter *f, const kaf_rows *rows, const kaf_sample_type type, int64_t start, int count) {
    const void *x = rows->x, *y = rows->y;
    const double *offsets = f->offsets, *scales = f->scales, offset = offsets[0], scale = scales[0];
    const int features = f->schedule.features;
    const int values = rows->history < 0 ? count * features : count + features - 1;
    const int64_t first = newest_of(f, rows, start), last = first + count - 1;
    lane *restrict to = (lane *)features_of(f, rows->history < 0 ? 0 : count - 1), *restrict targets = f->targets;
    double *restrict bases = f->bases;

    if (rows->history < 0)
        for (int done = 0; done < values; done += PATTERN * features)
            for (int i = 0, end = smaller(PATTERN * features, values - done); i < end; i++)
                to[done + i] = (sample_at(x, type, first + done + i) - offsets[i]) * scales[i];
    else if (f->schedule.difference_inputs)
        for (int i = 0; i < values; i++)
            to[i] = (sample_at(x, type, last - i) - sample_at(x, type, last - i - 1)) * scale;
    else
        for (int i = 0; i < values; i++) to[i] = (sample_at(x, type, last - i) - offset) * scale;

    const double target_offset = f->real.target_offset;
    if (!f->schedule.difference_target)
        for (int i = 0; i < count; i++) bases[i] = target_offset;
    else if (rows->history < 0)
        for (int i = 0; i < count; i++) bases[i] = sample_at(x, type, first + (int64_t)i * features);
    else
        for (int i = 0; i < count; i++) bases[i] = sample_at(x, type, first + i);
    for (int i = 0; i < count; i++) targets[i] = y ? sample_at(y, type, start + i) - bases[i] : 0;

    lane_mask unusable = 0;
    for (int i = 0; i < values; i++) unusable |= !IS_USABLE(to[i]);
    for (int i = 0; i < count; i++) unusable |= !IS_USABLE(targets[i]);
    return !unusable;
}

/* A NaN counts as larger than any number. Magnitudes are compared as integers, which vectorises. */
INLINE number largest_magnitude(const number *values, int first, int end) {
    union {
        lane_mask bits;
        number value;
    } each, largest = {0};
    lane_mask most = 0;
    for (int i = first; i < end; i++) {
        each.value = magnitude(values[i]);
        most = each.bits > most ? each.bits : most;
    }
    largest.bits = most;
    return largest.value;
}

/* A filter has diverged when it predicts far more than any target so far. */
static int first_divergence(kaf_filter *f, bool learning, int first, int end) {
    const number *targets = f->targets, *predictions = f->predictions;
    const bool bounded = !is_linear(f) && f->real.kernel <= KAF_FILTER_LAPLACIAN;
    const double factor = bounded ? 1e2 : 1e6, largest = largest_magnitude(predictions, first, end);
    if (!isfinite(largest) || (learning && largest > factor * f->now.peak))
        for (int i = first; i < end; i++) {
            f->now.peak = fmax(f->now.peak, magnitude(targets[i]));
            if (!isfinite(predictions[i]) || (learning && magnitude(predictions[i]) > factor * f->now.peak)) return i;
        }
    const double peak = largest_magnitude(targets, first, end);
    if (peak > f->now.peak) f->now.peak = peak;
    return end;
}

static int finish(kaf_filter *f, const kaf_rows *rows, int64_t start, int first, int end) {
    const number *restrict predictions = f->predictions;
    const double *restrict bases = f->bases;
    end = first_divergence(f, rows->y, first, end);
    if (rows->out_type == KAF_SAMPLE_FLOAT32)
        for (int i = first; i < end; i++) ((float *)rows->out)[start + i] = bases[i] + predictions[i];
    else
        for (int i = first; i < end; i++) ((double *)rows->out)[start + i] = bases[i] + predictions[i];
    return end;
}
