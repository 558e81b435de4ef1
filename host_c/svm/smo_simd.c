/* SMO inside a working set. A search keeps each candidate's index in the low bits of its key, so that a plain
   vector maximum finds both. */
#include <math.h>

#include "block.h"
#include "simd.h"

enum { ITERATIONS_PER_LOOK = 32 }; /* at whether Newton steps are due; the team is asked far less often */

typedef struct {
    size_t rising, falling; /* the largest descent that can rise, and the smallest that can fall */
} violators;

INLINE int64_t index_mask(const svm_block *block) { return UINT32_MAX >> __builtin_clz(block->padded - 1); }

INLINE vf64 tagged(vf64 key, vi64 index, int64_t mask) { return (vf64)(((vi64)key & ~mask) | index); }

INLINE size_t best_index(const svm_block *block, vf64 keys) {
    UNROLL for (int step = 1; step < LANES_64; step *= 2)
        keys = vmax(keys, __builtin_shuffle(keys, vlanes_i64() ^ step));
    size_t index = ((vi64)keys)[0] & index_mask(block);
    return MIN(index, block->samples.count - 1);
}

/* Applies a step along (row_i - row_j), unless there are no rows, and finds the worst violators. */
INLINE violators sweep(svm_block *block, double step, const double *row_i, const double *row_j, bool moves) {
    double *descents = block->descent;
    const double *rise = block->rise, *fall = block->fall;
    int64_t mask = index_mask(block);
    vf64 top = vsplat(-HUGE_VAL), bottom = top;
    vi64 index = vlanes_i64();
    for (size_t s = 0, end = block->samples.count; s < end; s += LANES_64, index += (int64_t)LANES_64) {
        vf64 descent = vload(descents + s);
        if (moves) vstore(descents + s, descent = vfma(vload(row_j + s) - vload(row_i + s), vsplat(step), descent));
        top = vmax(top, tagged(descent + vload(rise + s), index, mask));
        bottom = vmax(bottom, tagged(-descent - vload(fall + s), index, mask));
    }
    return (violators){best_index(block, top), best_index(block, bottom)};
}

/* Curvature below this is rounding error, or comes from a kernel that is not positive definite. */
INLINE double least_curvature(const svm_block *block, size_t i) { return 1e-15 * fabs(block->diagonal[i]) + 1e-300; }

/* The partner with the largest gain, slope^2 / curvature (Fan, Chen and Lin, 2005). A float's bits are nearly
   its logarithm, which saves the division. */
INLINE size_t best_partner(const svm_block *block, size_t i, const double *row_i) {
    const double *descent = block->descent, *fall = block->fall, *diagonal = block->diagonal;
    int64_t mask = index_mask(block);
    vf64 best = {0}, least = vsplat(least_curvature(block, i)), own = vsplat(diagonal[i]), top = vsplat(descent[i]);
    vi64 index = vlanes_i64();
    for (size_t s = 0, end = block->samples.count; s < end; s += LANES_64, index += (int64_t)LANES_64) {
        vf64 slope = vmax(top - vload(descent + s) - vload(fall + s), (vf64){0});
        vf64 curvature = vmax(vfma(vload(row_i + s), vsplat(-2.0), own + vload(diagonal + s)), least);
        vu64 gain = ((vu64)slope >> 1) - ((vu64)curvature >> 2) + (UINT64_C(1) << 61);
        best = vmax(best, tagged((vf64)gain, index, mask));
    }
    return best_index(block, best);
}

INLINE double slope_between(const svm_block *block, size_t i, size_t j) {
    return (block->descent[i] + block->rise[i]) - (block->descent[j] + block->fall[j]);
}

int64_t ISA_NAME(svm_smo)(svm_block *block, double tol, int64_t max_iter, bool second_order) {
    violators worst = sweep(block, 0, NULL, NULL, false);
    int64_t done = 0, reported = 0;
    double look_cycles = ITERATIONS_PER_LOOK * (100 + 0.5 * block->padded);
    while (done < max_iter && slope_between(block, worst.rising, worst.falling) > tol) {
        size_t i = worst.rising, j = worst.falling;
        block->bias = (block->descent[i] + block->descent[j]) / 2;
        const double *row_i = svm_block_row(block, i, NULL);
        if (second_order) {
            size_t partner = best_partner(block, i, row_i);
            if (slope_between(block, i, partner) > 0) j = partner;
        }
        const double *row_j = svm_block_row(block, j, row_i);
        double curvature = MAX(block->diagonal[i] + block->diagonal[j] - 2 * row_i[j], least_curvature(block, i));
        double room_i = block->upper[i] - block->coef[i], room_j = block->coef[j] - block->lower[j];
        double slope = slope_between(block, i, j), step = MIN(slope / curvature, MIN(room_i, room_j));
        block->smo_gain += step * (slope - step * curvature / 2);
        svm_block_set(block, i, step < room_i ? MIN(block->coef[i] + step, block->upper[i]) : block->upper[i]);
        svm_block_set(block, j, step < room_j ? MAX(block->coef[j] - step, block->lower[j]) : block->lower[j]);
        worst = sweep(block, step, row_i, row_j, true);

        if (++done % ITERATIONS_PER_LOOK) continue;
        block->smo_cycles += look_cycles;
        if (ISA_NAME(svm_newton)(block)) worst = sweep(block, 0, NULL, NULL, false);
        if ((done - reported) * block->padded < 100000) continue;
        if (svm_team_stopped(block->team, done - reported)) break;
        reported = done;
    }
    svm_team_stopped(block->team, done - reported);
    return done;
}
