/* The core's integers: predictions and weight updates. */

/* What the loop over a row's slots needs, apart from the filter so that it stays in registers. */
typedef struct {
    int linear, entries; /* vectors of 64-bit lanes */
    int first_entry, shift, extra, weight_bits, error_bits;
    rounding to_target;
} weighing;

INLINE weighing weighing_of(const kaf_filter *f) {
    const kaf_core_format *format = &f->format;
    return (weighing){
        .linear = (f->linear_slots + LANES_64 - 1) / LANES_64,
        .entries = (f->now.size + LANES_64 - 1) / LANES_64,
        .first_entry = f->linear_lanes,
        .shift = format->kernel_fraction + format->step_fraction - format->weight_fraction,
        .extra = format->tap_fraction - format->kernel_fraction,
        .weight_bits = format->weight_bits,
        .error_bits = format->error_bits,
        .to_target = rounding_by(format->tap_fraction + format->weight_fraction),
    };
}

/* Adds `step * due` to the accumulators, and returns the products of the weights and `values`. A weight is biased
   to be positive, as AVX2 has no signed shift of 64 bits, and its bits are added to `seen`. */
INLINE vu64 weigh_part(number *accumulators, int vectors, int shift, int bits, const lane *due, number step,
                       const lane *values, vu64 *seen) {
    const int64_t bias = INT64_C(1) << (bits - 1), added = bias << shift;
    vu64 sum = {0};
    for (int v = 0; v < vectors; v++) {
        vi64 *accumulator = (vi64 *)accumulators + v;
        if (due) *accumulator += vmul_narrow(vload_wide(due + v * LANES_64), vsplat(step));
        const vu64 biased = ((vu64)*accumulator + added) >> shift;
        *seen |= biased;
        sum += (vu64)vmul_narrow(vload_wide(values + v * LANES_64), (vi64)(biased - bias));
    }
    return sum;
}

/* The uncorrected prediction after the update, if any is `due`. OVERFLOWED if that or a weight overflows. */
INLINE number update_and_weigh(const weighing *w, number *weights, const lane *due, number step, const lane *values) {
    const int first = w->first_entry, bits = w->weight_bits;
    vu64 seen = {0};
    vu64 sum = weigh_part(weights + first, w->entries, w->shift, bits, due ? due + first : NULL, step, values + first, &seen);
    sum = (sum << w->extra) + weigh_part(weights, w->linear, w->shift + w->extra, bits, due, step, values, &seen);
    const number plain = rounded(vsum((vi64)sum), w->to_target);
    return vany((seen >> bits) != 0) || saturated(plain, w->error_bits) != plain ? OVERFLOWED : plain;
}

/* Learns one output of the rows, whose gains and terms are ready. Returns how many precede an overflow. */
static int learn_output(kaf_filter *f, int first, int count, int output, const number *gains, number (*terms)[GROUP]) {
    const weighing w = weighing_of(f);
    const rounding to_step = rounding_by(f->format.gain_fraction - f->format.step_fraction);
    const rounding to_error = rounding_by(f->format.term_fraction);
    const int reach = reach_of(f), depth = f->depth, outputs = f->schedule.outputs, step_bits = f->format.step_bits;
    const int level_shift = f->codes.level_shift;
    const bool deciding = f->deciding;
    const int64_t row = f->now.row;
    const number *targets = (number *)f->targets + first * outputs + output, clip = f->codes.clip;
    number *predictions = (number *)f->predictions + first * outputs + output, *weights = numbers_of(f, WEIGHTS, output);
    number history[KAF_MAX_TERMS + GROUP], *errors = history + KAF_MAX_TERMS;
    void *const *values = rows_of(f, VALUES);
    for (int i = 1; i <= reach; i++) errors[-i] = update_of(f, row - i)->errors[output];
    for (int r = 0; r < count; r++) {
        const lane *due = values[r - depth];
        if (!due) __builtin_unreachable();
        const number plain = update_and_weigh(&w, weights, due, update_of(f, row + r - depth)->steps[output], values[r]);
        if (plain == OVERFLOWED) return r;
        number correction = 0;
        for (int i = reach - 1; i >= 0; i--) correction += terms[i][r] * errors[r - 1 - i];
        correction = rounded(correction, to_error);
        const number target = deciding ? nearest_level(f, plain, level_shift) * (1 << level_shift) : targets[r * outputs];
        const number miss = target - plain;
        const number error = errors[r] = (miss > clip ? clip : miss < -clip ? -clip : miss) - correction;
        if (saturated(error, w.error_bits) != error) return r;
        update *pending = update_of(f, row + r);
        pending->gain = gains[r];
        pending->errors[output] = error;
        pending->steps[output] = saturated(rounded(gains[r] * error, to_step), step_bits);
        predictions[r * outputs] = plain + correction;
    }
    return count;
}

static int learn(kaf_filter *f, int first, int count) {
    if (f->format.word_bits) return paper_learn(f, first, count);
    number terms[KAF_MAX_TERMS][GROUP], history[KAF_MAX_TERMS + GROUP + TILE], *gains = history + KAF_MAX_TERMS;
    const int reach = reach_of(f);
    for (int i = 1; i <= reach; i++) gains[-i] = update_of(f, f->now.row - i)->gain;
    for (int r = 0; r < count; r++) gains[r] = gain_of(f, r, look_up(f, r));
    for (int r = count; r < count + TILE; r++) gains[r] = 0;
    if (reach) find_terms(f, count, gains, terms);
    for (int output = 0; output < f->schedule.outputs; output++)
        count = learn_output(f, first, count, output, gains, terms);
    return count;
}

static int predict(kaf_filter *f, int first, int end) {
    if (f->format.word_bits) return paper_predict(f, first, end);
    const weighing w = weighing_of(f);
    const int outputs = f->schedule.outputs;
    number *predictions = f->predictions, *weights[KAF_MAX_OUTPUTS];
    for (int o = 0; o < outputs; o++) weights[o] = delayed_weights(f, o, 1);
    for (int i = first; i < end; i += f->group_rows) {
        const int count = smaller(f->group_rows, end - i);
        evaluate_slots(f, i, count);
        for (int r = 0; r < count; r++) look_up(f, r);
        for (int r = 0; r < count; r++)
            for (int o = 0; o < outputs; o++)
                predictions[(i + r) * outputs + o] = update_and_weigh(&w, weights[o], NULL, 0, values_of(f, r));
    }
    return end;
}

/* The core's taps move on through a gap, so there the pending updates grow a row older, and an empty one joins them.
   The dictionary counts only the rows that are learned. False if a weight overflows. */
static bool pass_gap(kaf_filter *f, const kaf_rows *rows, int i) {
    if (rows->task == PREDICT || !(f->linear_taps || phases_of(f))) return true;
    const weighing w = weighing_of(f);
    const int64_t row = f->now.row;
    const size_t bytes = slot_vectors(f) * sizeof(vlane);
    void *const *values = rows_of(f, VALUES), *const *levels = rows_of(f, LEVELS);
    memset(values[0], 0, bytes);
    for (int o = 0; o < f->schedule.outputs; o++) {
        const number step = update_of(f, row - f->depth)->steps[o];
        if (update_and_weigh(&w, numbers_of(f, WEIGHTS, o), values[-f->depth], step, values[0]) == OVERFLOWED) return false;
    }
    copy_taps(f, i, 1, BIAS(f));
    if (f->coarse.count) memset(levels[0], 0, bytes);
    *update_of(f, row) = (update){0};
    for (int r = -f->depth; r < 0; r++) {
        memcpy(values[r], values[r + 1], bytes);
        if (f->coarse.count) memcpy(levels[r], levels[r + 1], bytes);
        *update_of(f, row + r) = *update_of(f, row + r + 1);
    }
    return true;
}
