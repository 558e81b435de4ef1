/* The SVM core's commands. The hardware's row cache changes no result, so here every row is kept, and
   its misses are only counted. */
#include "core.h"

static const double *first_feature(const kaf_core *core, int sample) {
    return core->samples + (size_t)(sample / KAF_CORE_BLOCK) * core->features * KAF_CORE_BLOCK +
           sample % KAF_CORE_BLOCK;
}

void kaf_core_diagonal(const kaf_core *core) {
    for (int s = 0; s < core->rows; s++) {
        const double *sample = first_feature(core, s);
        core->diagonal[s] = 0;
        for (int f = 0; f < core->features && !core->gaussian; f++)
            core->diagonal[s] += (int64_t)(sample[f * KAF_CORE_BLOCK] * sample[f * KAF_CORE_BLOCK]);
    }
    ISA_PICK(kaf_core_loops)->function(core, core->diagonal, core->rows);
}

static const int64_t *kernel_row(kaf_core *core, const core_loops *loops, int s) {
    int64_t *row = core->matrix + (size_t)s * core->rows;
    if (!core->fetched[s]) {
        const double *sample = first_feature(core, s);
        double query[MAX_FEATURES];
        for (int f = 0; f < core->features; f++) query[f] = sample[f * KAF_CORE_BLOCK];
        loops->row(core, query, row);
    }
    if (!core->fetched[s] || core->fetches - core->fetched[s] >= core->slots) core->fetched[s] = ++core->fetches;
    return row;
}

/* gap / curvature to within -2% and +14%, by subtracting logarithms. */
static int64_t newton_step(int64_t gap, int64_t curvature) {
    int64_t log = coarse_log(gap) - coarse_log(larger(curvature, 1)) + (KERNEL_FRACTION << LOG_FRACTION);
    int64_t exponent = log >> LOG_FRACTION, mantissa = (1 << LOG_FRACTION) + (log & ((1 << LOG_FRACTION) - 1));
    if (log < 0) return 0;
    if (exponent >= 63) return INT64_MAX;
    return exponent < LOG_FRACTION ? mantissa >> (LOG_FRACTION - exponent) : mantissa << (exponent - LOG_FRACTION);
}

/* One sweep for each three bytes of the step, from its leading byte down. */
static core_selection apply_step(const kaf_core *core, const core_loops *loops, const int64_t *row_i,
                                 const int64_t *row_j, int64_t step, int64_t *sweeps) {
    core_selection selection;
    do {
        int place = 0;
        while (step >> place >> DIGIT_BITS) place += 8;
        selection = loops->sweep(core, row_i, row_j, step >> place, place);
        ++*sweeps;
        step &= (INT64_C(1) << place) - 1;
    } while (step && !selection.overflow);
    return selection;
}

kaf_core_report kaf_core_train(kaf_core *core, int64_t tolerance, int64_t limit, int second_order) {
    const core_loops *loops = ISA_PICK(kaf_core_loops);
    const int64_t *gradient = core->gradient;
    int64_t sweeps = 0;
    core_selection selection = apply_step(core, loops, core->diagonal, core->diagonal, 0, &sweeps);

    for (int64_t iterations = 0;; iterations++) {
        int i = selection.rising, j = selection.falling;
        int64_t highest = i >= 0 ? gradient[i] : j >= 0 ? gradient[j] : 0, lowest = j >= 0 ? gradient[j] : highest;
        int64_t bias = (highest + lowest) >> 1;
        if (selection.overflow) return (kaf_core_report){KAF_CORE_OVERFLOW, iterations, bias, sweeps};
        if (highest - lowest <= tolerance) return (kaf_core_report){KAF_CORE_CONVERGED, iterations, bias, sweeps};
        if (iterations == limit) return (kaf_core_report){KAF_CORE_CAP, iterations, bias, sweeps};

        const int64_t *row_i = kernel_row(core, loops, i);
        if (second_order) j = loops->partner(core, i, row_i), sweeps++;
        const int64_t *row_j = kernel_row(core, loops, j);
        kernel_row(core, loops, i); /* row j may have evicted it */
        int64_t step = newton_step(highest - gradient[j], (row_i[i] - row_j[i]) - (row_i[j] - row_j[j]));
        step = smaller(step, smaller(core->width[i] - core->position[i], core->position[j]));
        if (!step) return (kaf_core_report){KAF_CORE_STALLED, iterations, bias, sweeps};

        core->position[i] += step;
        core->position[j] -= step;
        selection = apply_step(core, loops, row_i, row_j, step, &sweeps);
    }
}

void kaf_core_decide(const kaf_core *core, const int32_t *queries, size_t count, int64_t intercept,
                     int64_t *values) {
    const core_loops *loops = ISA_PICK(kaf_core_loops);
    double query[MAX_FEATURES];
    int64_t row[MAX_ROWS];
    for (size_t q = 0; q < count; q++) {
        for (int f = 0; f < core->features; f++) query[f] = *queries++;
        values[q] = loops->row(core, query, row) ? INT64_MIN : loops->decision(core, row, intercept);
    }
}
