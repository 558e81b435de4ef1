/* An active-set method for what SMO does badly: free variables whose kernel matrix is ill-conditioned or
   singular. It takes Newton steps, and drops each variable that meets a bound, until a step fits whole. One
   variable, the pivot, moves against the sum of the others and so keeps the equality. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"
#include "simd.h"

enum { STRETCH = 4 * LANES_64 };
static const double LEAST_RIDGE = 1e-15, MOST_RIDGE = 1e-6;

typedef struct {
    svm_block *block;
    size_t size, stride, pivot; /* size leaves out the pivot */
    size_t *members;
    double *factor;              /* upper triangular R, with R'R the reduced Hessian plus the ridge */
    double *ridge, *slope, *step; /* a member's ridge is 0 once it is dropped */
    double cycles, gain;         /* the work so far, and the fall of the objective */
    double *coef;                /* the trial point, for the whole block */
} newton;

INLINE size_t round_down(size_t index) { return index / LANES_64 * LANES_64; }

INLINE void subtract_multiple(double *to, const double *from, double multiple, size_t first, size_t end) {
    for (size_t s = round_down(first); s < end; s += LANES_64)
        vstore(to + s, vfma(vload(from + s), vsplat(-multiple), vload(to + s)));
}

static double factor_cycles(double size) { return size * size * (size / 40 + 6) + 60 * size; }

/* Cholesky's method, a row at a time. Entries left of the diagonal, and the padding, are zero. */
static bool factorise(newton *n) {
    svm_block *block = n->block;
    const double *pivot_row = svm_block_row(block, n->pivot, NULL);
    n->cycles += factor_cycles(n->size);
    for (size_t a = 0; a < n->size; a++) {
        size_t i = n->members[a];
        const double *kernel = svm_block_row(block, i, pivot_row);
        double *row = memset(n->factor + a * n->stride, 0, n->stride * sizeof *row);
        double shared = pivot_row[n->pivot] - pivot_row[i];
        for (size_t b = a; b < n->size; b++) row[b] = kernel[n->members[b]] - pivot_row[n->members[b]] + shared;
        row[a] += n->ridge[a] = block->ridge * (fabs(kernel[i]) + fabs(pivot_row[n->pivot])) + 1e-150;
        for (size_t b = round_down(a); b < n->size; b += STRETCH) {
            vf64 sums[4];
            UNROLL for (int w = 0; w < 4; w++) sums[w] = vload(row + b + w * LANES_64);
            for (const double *above = n->factor; above < row; above += n->stride)
                UNROLL for (int w = 0; w < 4; w++) sums[w] -= above[a] * vload(above + b + w * LANES_64);
            UNROLL for (int w = 0; w < 4; w++) vstore(row + b + w * LANES_64, sums[w]);
        }
        if (!(row[a] > n->ridge[a] / 4) || (a % 256 == 255 && svm_team_stopped(block->team, 0))) return false;
        double scale = 1 / sqrt(row[a]);
        for (size_t b = round_down(a); b < a; b++) row[b] = 0;
        for (size_t b = a; b < n->size; b++) row[b] *= scale;
    }
    return true;
}

/* step = (R'R)^-1 slope */
static void find_step(newton *n) {
    double *step = memcpy(n->step, n->slope, n->stride * sizeof *step), *half = n->block->scratch;
    for (size_t a = 0; a < n->size; a++) {
        const double *row = n->factor + a * n->stride;
        half[a] = n->ridge[a] ? step[a] / row[a] : 0;
        if (half[a]) subtract_multiple(step, row, half[a], a, n->size);
    }
    memset(step, 0, n->stride * sizeof *step);
    for (size_t a = n->size; a--;) {
        if (!n->ridge[a]) continue;
        const double *row = n->factor + a * n->stride;
        vf64 known = {0};
        for (size_t b = round_down(a); b < n->size; b += LANES_64) known = vfma(vload(row + b), vload(step + b), known);
        step[a] = (half[a] - vsum(known)) / row[a];
    }
}

/* Takes a member out of the factor, by rotating its row into those below. */
static void drop(newton *n, size_t gone) {
    double *spare = n->factor + gone * n->stride;
    n->ridge[gone] = 0;
    for (size_t a = gone + 1; a < n->size; a++) {
        if (!n->ridge[a]) continue;
        double *row = n->factor + a * n->stride;
        double inverse = 1 / sqrt(row[a] * row[a] + spare[a] * spare[a]);
        double cosine = row[a] * inverse, sine = spare[a] * inverse;
        for (size_t b = round_down(a); b < n->size; b += LANES_64) {
            vf64 upper = vload(row + b);
            vf64 lower = vselect(vlanes_i64() + (int64_t)b >= (int64_t)a, vload(spare + b), (vf64){0});
            vstore(row + b, cosine * upper + sine * lower);
            vstore(spare + b, cosine * lower - sine * upper);
        }
    }
}

INLINE double bound_ahead(const newton *n, size_t i, double direction) {
    return direction > 0 ? n->block->upper[i] : n->block->lower[i];
}

/* Goes as far along the step as the boxes allow. Returns the member that stopped it, which is `size` for the
   pivot, or SIZE_MAX if none did. */
static size_t take_step(newton *n) {
    double length = 1, total = 0;
    size_t blocker = SIZE_MAX;
    for (size_t a = 0; a < n->size; a++) total += n->step[a];
    n->step[n->size] = -total;
    for (size_t a = 0; a <= n->size; a++) {
        double room = bound_ahead(n, n->members[a], n->step[a]) - n->coef[n->members[a]];
        if (fabs(room) < length * fabs(n->step[a])) length = room / n->step[a], blocker = a;
    }
    for (size_t a = 0; a <= n->size; a++) {
        size_t i = n->members[a];
        double moved = MIN(MAX(n->coef[i] + length * n->step[a], n->block->lower[i]), n->block->upper[i]);
        n->coef[i] = a == blocker ? bound_ahead(n, i, n->step[a]) : moved;
        if (a < n->size) n->slope[a] -= length * (n->slope[a] - n->ridge[a] * n->step[a]);
    }
    return blocker;
}

/* Adopts the trial point, unless rounding has made it no better. */
static bool commit(newton *n) {
    svm_block *block = n->block;
    double *descent = memcpy(block->scratch, block->descent, block->padded * sizeof *descent), gain = 0;
    for (size_t a = 0; a <= n->size; a++) {
        size_t i = n->members[a];
        subtract_multiple(descent, svm_block_row(block, i, NULL), n->coef[i] - block->coef[i], 0, block->padded);
    }
    for (size_t a = 0; a <= n->size; a++) {
        size_t i = n->members[a];
        gain += (n->coef[i] - block->coef[i]) * (descent[i] + block->descent[i]);
    }
    if (!(gain > 0)) return false;
    n->gain = gain / 2;
    memcpy(block->descent, descent, block->padded * sizeof *descent);
    for (size_t a = 0; a <= n->size; a++) svm_block_set(block, n->members[a], n->coef[n->members[a]]);
    return true;
}

/* Lists the free variables, with the one that is farthest from its bounds last, as the pivot. */
static void choose_members(newton *n) {
    const svm_block *block = n->block;
    size_t count = 0, best = 0;
    double most = 0;
    for (size_t i = 0; i < block->samples.count; i++) {
        if (!svm_block_is_free(block, i)) continue;
        double room = MIN(block->upper[i] - block->coef[i], block->coef[i] - block->lower[i]);
        if (room > most) most = room, best = count;
        n->members[count++] = i;
    }
    n->pivot = n->members[best];
    n->members[best] = n->members[n->size];
    n->members[n->size] = n->pivot;
}

static bool minimise(newton *n) {
    svm_block *block = n->block;
    choose_members(n);
    for (block->ridge = MAX(block->ridge / 2, LEAST_RIDGE); !factorise(n); block->ridge *= 16)
        if (block->ridge > MOST_RIDGE || svm_team_stopped(block->team, 0)) {
            n->cycles += 16 * factor_cycles(n->size);
            return false;
        }
    memcpy(n->coef, block->coef, block->padded * sizeof *n->coef);
    memset(n->slope, 0, n->stride * sizeof *n->slope);
    for (size_t a = 0; a < n->size; a++) n->slope[a] = block->descent[n->members[a]] - block->descent[n->pivot];
    for (size_t left = n->size; left; left--) {
        n->cycles += left * (n->size / 4.0 + 100);
        find_step(n);
        size_t blocker = take_step(n);
        if (blocker >= n->size || svm_team_stopped(block->team, 0)) break;
        drop(n, blocker);
    }
    return commit(n);
}

bool ISA_NAME(svm_newton)(svm_block *block) {
    if (block->smo_cycles < block->newton_debt) return false;
    size_t count = 0;
    for (size_t i = 0; i < block->padded; i++) count += svm_block_is_free(block, i);
    double commit_cycles = count * block->padded / 4.0;
    if (count < 3 || count > MOST_NEWTON_VARIABLES) return false;
    if (!block->newton_leads && block->smo_cycles < 2 * factor_cycles(count) + commit_cycles) return false;

    newton n = {block, count - 1, .stride = round_down(count) + STRETCH + LANES_64, .cycles = commit_cycles};
    n.factor = svm_team_alloc(block->team, (n.size + 4) * n.stride + block->padded, sizeof(double));
    if (!n.factor) return false;
    n.ridge = n.factor + n.size * n.stride;
    n.slope = n.ridge + n.stride;
    n.step = n.slope + n.stride;
    n.members = (size_t *)(n.step + n.stride);
    n.coef = n.step + 2 * n.stride;
    unsigned mode = flush_subnormals();
    bool moved = minimise(&n);
    restore_subnormals(mode);
    free(n.factor);
    /* While Newton steps gain far more for each cycle than SMO does, they come at every chance. */
    block->newton_leads = n.gain * block->smo_cycles > 4 * block->smo_gain * n.cycles;
    block->newton_debt = block->newton_leads ? 0 : n.cycles;
    block->smo_cycles = block->smo_gain = 0;
    return moved;
}
