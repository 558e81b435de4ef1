/* Training by decomposition. Each round solves a subset of the variables, and then brings the others'
   gradients up to date in one matrix product. The subset is either a working set, solved by SMO, or what
   shrinking leaves, solved by more such rounds. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

enum { BINS = 1024, PATIENCE = 24, RECHECKS = 4 };

typedef struct {
    kaf_svm_problem problem;
    const kaf_svm_settings *settings;
    svm_team *team;
    svm_space space;
    svm_block block;
    size_t size, block_size;
    double *descent, *diagonal; /* descent is minus the objective's gradient */
    double *change, *sums;
    int64_t *source_rows, *target_rows;
    uint8_t *chosen; /* in the subset of the round at hand */
    uint8_t *recent; /* in the last working set */
    int64_t iterations;
    double travel, reach; /* the sum of |step| sqrt(K_ii), and the largest sqrt(K_ii) */
    double repeated;      /* moves of variables that were already free */
    kaf_svm_status status;
} trainer;

typedef struct {
    uint32_t *members; /* in rising order */
    size_t size;
} variables;

typedef struct {
    double top, bottom; /* the largest descent that can rise, and the smallest that can fall */
    size_t free;
} extremes;

static bool can_rise(const trainer *t, size_t s) { return t->problem.coef[s] < t->problem.upper[s]; }
static bool can_fall(const trainer *t, size_t s) { return t->problem.coef[s] > t->problem.lower[s]; }
static double rising(const trainer *t, size_t s) { return t->descent[s] + (double[]){-BARRED, 0}[can_rise(t, s)]; }
static double falling(const trainer *t, size_t s) { return t->descent[s] + (double[]){BARRED, 0}[can_fall(t, s)]; }

static extremes measure(trainer *t, variables set) {
    extremes e = {-BARRED, BARRED, 0};
    double poison = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        e.top = MAX(e.top, rising(t, s));
        e.bottom = MIN(e.bottom, falling(t, s));
        e.free += can_rise(t, s) & can_fall(t, s);
        poison += fabs(t->descent[s]);
    }
    if (!(poison < BARRED / 1e20)) t->status = KAF_SVM_OVERFLOW;
    return e;
}

static double rounding_error(const trainer *t, extremes e) {
    return 4 * DBL_EPSILON * (t->travel * t->reach + fabs(e.top));
}

/* Subtracts K (coef - before) from the descents of those in `set` that are not in `moved`, or of all of them
   if `before` is NULL and so stands for zero. Neighbours with one sample, as in regression, share the work. */
static size_t propagate(trainer *t, variables moved, const double *before, variables set) {
    const int64_t *rows = t->problem.rows;
    size_t sources = 0, targets = 0;
    for (size_t k = 0; k < moved.size; k++) {
        size_t s = moved.members[k];
        double change = t->problem.coef[s] - (before ? before[k] : 0);
        t->chosen[s] = before != NULL;
        if (!change) continue;
        if (sources && t->source_rows[sources - 1] == rows[s]) t->change[sources - 1] += change;
        else t->source_rows[sources] = rows[s], t->change[sources++] = change;
    }
    int64_t last = -1;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        if (t->chosen[s]) continue;
        t->target_rows[targets] = rows[s];
        targets += rows[s] != last, last = rows[s];
    }
    svm_expand(t->team, &t->space, (svm_samples){t->problem.samples, t->source_rows, sources}, t->change,
               (svm_samples){t->problem.samples, t->target_rows, targets}, t->sums);
    last = -1, targets = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        if (t->chosen[s]) {
            t->chosen[s] = false;
            continue;
        }
        targets += rows[s] != last, last = rows[s];
        t->descent[s] -= t->sums[targets - 1];
    }
    return sources;
}

/* Those that are part of some violating pair. */
static size_t list_unsettled(const trainer *t, variables set, extremes e, uint32_t *list) {
    size_t count = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = list[count] = set.members[k];
        count += (rising(t, s) >= e.bottom) | (falling(t, s) <= e.top);
    }
    return count;
}

/* Marks up to `wanted` more of the worst violators on one side. A histogram finds the threshold. */
static size_t mark_worst(trainer *t, variables set, extremes e, bool rises, size_t wanted) {
    uint32_t counts[BINS + 1] = {0};
    uint16_t *bins = (uint16_t *)t->target_rows;
    double scale = MIN((BINS - 1) / (e.top - e.bottom), DBL_MAX);
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        double distance = scale * (rises ? e.top - rising(t, s) : falling(t, s) - e.bottom) + BINS * t->chosen[s];
        counts[bins[k] = (int)MIN(distance, (double)BINS)]++;
    }
    size_t edge = 0, left = wanted;
    while (edge < BINS - 1 && counts[edge] < left) left -= counts[edge++];
    size_t marked = 0;
    for (size_t k = 0; k < set.size; k++) {
        if (bins[k] > edge) continue;
        size_t s = set.members[k];
        if (bins[k] < edge) t->chosen[s] = true, marked++;
        else if (left) t->chosen[s] = true, marked++, left--;
        else if (t->descent[s] == (rises ? e.top : e.bottom) && wanted) t->chosen[s] = true, marked++, wanted = 0;
    }
    return marked;
}

/* The last working set's free variables, which stop successive rounds from undoing each other, and the worst
   violators on each side. */
static size_t list_working_set(trainer *t, variables set, extremes e, uint32_t *list) {
    size_t count = 0, most = t->block_size * 0.5;
    for (size_t k = 0; k < set.size && count < most; k++) {
        size_t s = set.members[k];
        if (t->recent[s] && can_rise(t, s) && can_fall(t, s)) t->chosen[s] = true, count++;
    }
    count += mark_worst(t, set, e, true, (t->block_size - count) / 2);
    mark_worst(t, set, e, false, t->block_size - count);
    count = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = list[count] = set.members[k];
        count += t->recent[s] = t->chosen[s];
        t->chosen[s] = false;
    }
    return count;
}

static void solve_block(trainer *t, variables set, extremes e, double tol, bool eager) {
    svm_block *block = &t->block;
    if (!svm_block_resize(block, set.size)) return;
    double middle = e.top / 2 + e.bottom / 2;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        block->rows[k] = t->problem.rows[s];
        block->coef[k] = t->problem.coef[s];
        block->lower[k] = t->problem.lower[s];
        block->upper[k] = t->problem.upper[s];
        block->diagonal[k] = t->diagonal[s];
        block->descent[k] = t->descent[s] - middle;
    }
    svm_block_prepare(block, eager);
    if (svm_team_stopped(t->team, 0)) return;
    int64_t cap = MIN(t->settings->max_iter - t->iterations, 1000 + 100 * (int64_t)set.size);
    t->iterations += ISA_PICK(svm_smo)(block, 0.999 * tol, cap, t->settings->second_order);
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        t->travel += fabs(block->coef[k] - t->problem.coef[s]) * sqrt(fabs(t->diagonal[s]));
        t->repeated += can_rise(t, s) & can_fall(t, s);
        t->problem.coef[s] = block->coef[k];
        t->descent[s] = block->descent[k] + middle;
    }
}

static bool halted(trainer *t) {
    if (t->status == KAF_SVM_CONVERGED && t->iterations >= t->settings->max_iter) t->status = KAF_SVM_CAP;
    return t->status != KAF_SVM_CONVERGED || svm_team_stopped(t->team, 0);
}

/* On entry and on return, the descents of `set` are up to date. */
static extremes solve(trainer *t, variables set, double tol) {
    extremes e = measure(t, set);
    double *before = svm_team_alloc(t->team, set.size + 1, sizeof(double) + sizeof(uint32_t));
    if (!before) return e;
    variables subset = {(uint32_t *)(before + set.size), 0};
    bool linear = t->space.kernel.kind == KAF_SVM_LINEAR;
    double best = HUGE_VAL;
    for (int idle = 0; e.top - e.bottom > tol && !halted(t); e = measure(t, set)) {
        double gap = e.top - e.bottom;
        if (gap < best) best = gap, idle = 0;
        else if (gap < rounding_error(t, e) && ++idle > PATIENCE) t->status = KAF_SVM_STALLED;

        if (t->repeated > 4 * MAX(e.free, t->block_size) && 2 * e.free > t->block_size) {
            t->block_size *= 2;
            t->repeated = 0;
        }
        if (set.size <= t->block_size * 2) {
            solve_block(t, set, e, tol, t->iterations > 0);
            continue;
        }
        subset.size = t->settings->shrinking ? list_unsettled(t, set, e, subset.members) : set.size;
        bool shrinks = subset.size < 0.75 * set.size;
        if (!shrinks) subset.size = list_working_set(t, set, e, subset.members);
        for (size_t k = 0; k < subset.size; k++) before[k] = t->problem.coef[subset.members[k]];
        if (shrinks) solve(t, subset, MAX(tol, gap * (linear ? 0.1 : 0.1)));
        else solve_block(t, subset, e, MAX(tol * 1, gap * 0.25), true);
        propagate(t, subset, before, set);
    }
    free(before);
    return e;
}

static void recompute_descents(trainer *t, variables all) {
    t->travel = 0;
    for (size_t s = 0; s < t->size; s++) {
        t->descent[s] = -t->problem.linear[s];
        t->travel += fabs(t->problem.coef[s]) * sqrt(fabs(t->diagonal[s]));
    }
    propagate(t, all, NULL, all);
}

/* The mean descent of the free variables. With none, any value between the extremes is optimal. */
static double find_bias(trainer *t, extremes e) {
    double bias = e.top < -BARRED / 2 ? e.bottom : e.bottom > BARRED / 2 ? e.top : e.top / 2 + e.bottom / 2, sum = 0;
    for (size_t s = 0; s < t->size; s++)
        if (can_rise(t, s) && can_fall(t, s)) sum += t->descent[s] - bias;
    if (e.free) bias += sum / e.free;
    if (t->space.kernel.kind != KAF_SVM_LINEAR) return bias;

    double *weights = t->space.centre + t->space.features; /* undo the move of the origin */
    ISA_PICK(svm_kernels)->combine(&t->space, (svm_samples){t->problem.samples, t->problem.rows, t->size}, t->problem.coef, weights);
    for (size_t k = 0; k < t->space.features; k++) bias -= weights[k] * t->space.centre[k];
    return bias;
}

static kaf_svm_solution train(trainer *t, variables all) {
    double tol = t->settings->tol;
    ISA_PICK(svm_kernels)->survey(&t->space, (svm_samples){t->problem.samples, t->problem.rows, t->size}, t->diagonal);
    for (size_t s = 0; s < t->size; s++) {
        all.members[s] = s;
        t->reach = MAX(t->reach, fabs(t->diagonal[s]));
    }
    if (!(t->reach < BARRED)) t->status = KAF_SVM_OVERFLOW;
    t->reach = sqrt(t->reach);
    recompute_descents(t, all);
    extremes e = solve(t, all, tol);
    /* The descents are running sums. Where their rounding could matter, only fresh ones are believed. */
    for (int check = 1; t->iterations && rounding_error(t, e) > tol / 8; check++) {
        recompute_descents(t, all);
        e = measure(t, all);
        if (e.top - e.bottom <= 2 * tol) break;
        if (check == RECHECKS && t->status == KAF_SVM_CONVERGED) t->status = KAF_SVM_STALLED;
        if (halted(t)) break;
        e = solve(t, all, tol);
    }
    return (kaf_svm_solution){t->status, t->iterations, find_bias(t, e), MAX(e.top - e.bottom, 0)};
}

typedef struct {
    const kaf_svm_problem *problem;
    const int64_t *edges;
    const kaf_svm_settings *settings;
    kaf_svm_solution *solutions;
    svm_team *team;
    size_t cache_bytes;
} batch;

static void train_part(void *context, size_t part) {
    const batch *job = context;
    kaf_svm_problem p = *job->problem;
    size_t first = job->edges[part], size = job->edges[part + 1] - first;
    p.rows += first, p.linear += first, p.lower += first, p.upper += first, p.coef += first;
    double *memory = svm_team_alloc(job->team, 7 * size + 2 * p.features, sizeof *memory);
    if (!memory) return;
    variables all = {(uint32_t *)(memory + 6 * size), size};
    trainer t = {p, job->settings, job->team, {p.kernel, p.features, .centre = memory + 7 * size},
                 .block = {job->team, &t.space, {.matrix = p.samples}, .cache_bytes = job->cache_bytes},
                 .size = size, .block_size = 256, .descent = memory, .diagonal = memory + size,
                 .change = memory + 2 * size, .sums = memory + 3 * size,
                 .source_rows = (int64_t *)(memory + 4 * size), .target_rows = (int64_t *)(memory + 5 * size),
                 .chosen = memset(all.members + size, 0, 2 * size)};
    t.recent = t.chosen + size;
    job->solutions[part] = train(&t, all);
    svm_block_free(&t.block);
    free(memory);
}

kaf_svm_error kaf_svm_train(const kaf_svm_problem *problem, const int64_t *edges, size_t parts,
                            const kaf_svm_settings *settings, kaf_svm_solution *solutions) {
    batch job = {problem, edges, settings, solutions, svm_team_open(settings->threads, settings->poll), settings->cache_bytes};
    if (!job.team) return KAF_SVM_NO_MEMORY;
    /* Many problems get a thread each, and a share of the cache. Few take turns with all of both. */
    bool many = parts >= 3 * (size_t)settings->threads;
    if (many) job.cache_bytes /= settings->threads;
    svm_team_run(job.team, train_part, &job, parts, many ? 1000.0 * edges[parts] : 0);
    return svm_team_close(job.team);
}
