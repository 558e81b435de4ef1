/* Training by decomposition. Each round solves a subset of the variables, and then brings the others'
   gradients up to date in one matrix product. The subset is either a working set, solved by SMO, or what
   shrinking leaves, solved by more such rounds. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer.h"

enum {
    LEAST_BLOCK = 32, /* variables in a working set, however small the cache */
    LINEAR_BLOCK = 256,
    KERNEL_BLOCK = 384,
    BLOCK_PER_FEATURE = 4,   /* if that is more: dear kernel values call for fewer rounds */
    REVISITS_TO_GROW = 4,    /* for each free variable, before the working set doubles */
    VISITS_TO_GROW = 24,     /* and for each variable of any kind */
    ROWS_PER_FEATURE = 20,   /* up to which kernel values are dear enough to cache for the whole problem */
    ROUNDS_IN_THE_NOISE = 24, /* without progress, before the solver gives up */
    RECHECKS = 4,
};

/* A subset is solved to this share of the present gap. */
static const double BLOCK_ACCURACY = 0.25, LINEAR_SHRUNK_ACCURACY = 0.1;
static const double ROUNDED_TOTAL = 1e-6;

static double rounding_error(const svm_trainer *t, svm_extremes e) {
    return 4 * DBL_EPSILON * (t->travel * t->reach + fabs(e.top));
}

/* Subtracts K (coef - before) from the descents of those in `set` that are not in `moved`, or of all of them
   if `before` is NULL and so stands for zero. Neighbours with one sample, as in regression, share the work. */
static void propagate(svm_trainer *t, svm_set moved, const double *before, svm_set set) {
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
}

/* The most variables whose kernel matrix fits in the cache. */
static size_t largest_block(const kaf_svm_settings *settings) {
    return MAX(LEAST_BLOCK, sqrt(svm_row_cache_bytes(settings->cache_bytes) / sizeof(double)));
}

static void solve_block(svm_trainer *t, svm_set set, svm_extremes e, double tol, bool eager) {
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
    int64_t sweeps = set.size > largest_block(t->settings) ? 2 : 100;
    int64_t cap = MIN(t->settings->max_iter - t->iterations, 1000 + sweeps * (int64_t)set.size);
    /* Aiming a little lower keeps rounding from leaving the gap just above tol. */
    int64_t done = ISA_PICK(svm_smo)(block, 0.999 * tol, cap, t->settings->second_order);
    if (!done) t->status = KAF_SVM_STALLED;
    t->iterations += done;
    t->visits += set.size;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        t->travel += fabs(block->coef[k] - t->problem.coef[s]) * sqrt(fabs(t->diagonal[s]));
        t->revisits += is_free(t, s);
        t->problem.coef[s] = block->coef[k];
        t->descent[s] = block->descent[k] + middle;
    }
    t->bias = block->bias + middle;
}

static bool halted(svm_trainer *t) {
    if (t->status == KAF_SVM_CONVERGED && t->iterations >= t->settings->max_iter) t->status = KAF_SVM_CAP;
    return t->status != KAF_SVM_CONVERGED || svm_team_stopped(t->team, 0);
}

/* Grows the working set if its rounds keep returning to the same variables. Says whether all of `set` fits. */
static bool holds_whole(svm_trainer *t, svm_set set, svm_extremes e) {
    bool too_many_free = t->revisits > REVISITS_TO_GROW * MAX(e.free, t->block_size) && 2 * e.free > t->block_size;
    if (too_many_free || t->visits > VISITS_TO_GROW * t->size) t->block_size *= 2, t->visits = t->revisits = 0;
    size_t largest = largest_block(t->settings);
    t->block_size = MIN(t->block_size, largest);
    size_t worth_caching = t->space.kernel.kind == KAF_SVM_LINEAR ? 0 : ROWS_PER_FEATURE * t->space.features;
    /* The first steps use each row about once, so they can do without a few, which later ones would keep missing. */
    size_t cacheable = t->iterations ? largest : largest + largest / 4;
    return set.size <= MIN(t->block_size + KERNEL_BLOCK, largest) || set.size <= MIN(worth_caching, cacheable);
}

/* On entry and on return, the descents of `set` are up to date. */
static svm_extremes solve(svm_trainer *t, svm_set set, double tol) {
    svm_extremes e = svm_measure(t, set);
    double *before = svm_team_alloc(t->team, set.size + 1, sizeof(double) + sizeof(uint32_t));
    if (!before) return e;
    svm_set subset = {(uint32_t *)(before + set.size), 0};
    bool linear = t->space.kernel.kind == KAF_SVM_LINEAR;
    double best = HUGE_VAL;
    for (int idle = 0; e.top - e.bottom > tol && !halted(t); e = svm_measure(t, set)) {
        double gap = e.top - e.bottom;
        if (gap < best) best = gap, idle = 0;
        else if (gap < rounding_error(t, e) && ++idle > ROUNDS_IN_THE_NOISE) t->status = KAF_SVM_STALLED;

        if (holds_whole(t, set, e)) {
            solve_block(t, set, e, tol, t->iterations > 0);
            continue;
        }
        subset.size = t->settings->shrinking ? svm_list_unsettled(t, set, e, subset.members) : set.size;
        bool shrinks = subset.size < 0.75 * set.size;
        if (!shrinks) subset.size = svm_list_working_set(t, set, e, subset.members);
        for (size_t k = 0; k < subset.size; k++) before[k] = t->problem.coef[subset.members[k]];
        /* Looking at the shrunk variables again costs little with the linear kernel, and much with the others. */
        if (shrinks) solve(t, subset, linear ? MAX(tol, gap * LINEAR_SHRUNK_ACCURACY) : tol);
        else solve_block(t, subset, e, MAX(tol, gap * BLOCK_ACCURACY), true);
        propagate(t, subset, before, set);
    }
    free(before);
    return e;
}

static svm_samples all_samples(const svm_trainer *t) {
    return (svm_samples){t->problem.samples, t->problem.rows, t->size};
}

/* The sum of the coefficients, or exactly 0 if it differs from that only by their rounding. */
static double coef_total(const svm_trainer *t) {
    double total = 0, size = 0;
    for (size_t s = 0; s < t->size; s++) total += t->problem.coef[s], size += fabs(t->problem.coef[s]);
    return fabs(total) > ROUNDED_TOTAL * size ? total : 0;
}

static void recompute_descents(svm_trainer *t, svm_set all) {
    /* Moving a linear kernel's origin to the centre takes total * centre.x from each gradient. */
    double total = t->space.kernel.kind == KAF_SVM_LINEAR ? coef_total(t) : 0;
    if (total) ISA_PICK(svm_spaces)->project(&t->space, all_samples(t), t->space.centre, t->sums);
    t->travel = 0;
    for (size_t s = 0; s < t->size; s++) {
        t->descent[s] = -t->problem.linear[s] - (total ? total * t->sums[s] : 0);
        t->travel += fabs(t->problem.coef[s]) * sqrt(fabs(t->diagonal[s]));
    }
    propagate(t, all, NULL, all);
}

/* The mean descent of the free variables. With none, any value between the extremes is optimal. */
static double find_bias(svm_trainer *t, svm_extremes e) {
    double bias = e.top < -BARRED / 2 ? e.bottom : e.bottom > BARRED / 2 ? e.top : e.top / 2 + e.bottom / 2, sum = 0;
    for (size_t s = 0; s < t->size; s++)
        if (is_free(t, s)) sum += t->descent[s] - bias;
    if (e.free) bias += sum / e.free;
    if (t->space.kernel.kind != KAF_SVM_LINEAR) return bias;

    double *weights = t->space.centre + t->space.features; /* undo the move of the origin */
    ISA_PICK(svm_spaces)->combine(&t->space, all_samples(t), t->problem.coef, weights);
    double total = coef_total(t);
    for (size_t k = 0; k < t->space.features; k++)
        bias -= (weights[k] + total * t->space.centre[k]) * t->space.centre[k];
    return bias;
}

static kaf_svm_solution train(svm_trainer *t, svm_set all) {
    double tol = t->settings->tol;
    ISA_PICK(svm_spaces)->survey(&t->space, all_samples(t), t->diagonal);
    for (size_t s = 0; s < t->size; s++) {
        all.members[s] = s;
        t->reach = MAX(t->reach, fabs(t->diagonal[s]));
    }
    if (!(t->reach < BARRED)) t->status = KAF_SVM_OVERFLOW;
    t->reach = sqrt(t->reach);
    recompute_descents(t, all);
    svm_extremes e = solve(t, all, tol);
    /* The descents are running sums. Where their rounding could matter, only fresh ones are believed. */
    for (int check = 1; t->iterations && rounding_error(t, e) > tol / 8; check++) {
        recompute_descents(t, all);
        e = svm_measure(t, all);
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
    svm_set all = {(uint32_t *)(memory + 6 * size), size};
    size_t kernel_block = MAX(KERNEL_BLOCK, BLOCK_PER_FEATURE * p.features);
    svm_trainer t = {p, job->settings, job->team, {p.kernel, p.features, .centre = memory + 7 * size},
                     .block = {job->team, &t.space, {.matrix = p.samples}, .cache_bytes = job->cache_bytes},
                     .size = size, .block_size = p.kernel.kind == KAF_SVM_LINEAR ? LINEAR_BLOCK : kernel_block,
                     .descent = memory, .diagonal = memory + size,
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
    batch job = {problem, edges, settings, solutions, svm_team_open(settings->threads, settings->poll),
                 svm_row_cache_bytes(settings->cache_bytes)};
    if (!job.team) return KAF_SVM_NO_MEMORY;
    /* Many problems get a thread each, and a share of the cache. Few take turns with all of both. */
    bool many = parts >= 3 * (size_t)settings->threads;
    if (many) job.cache_bytes /= settings->threads;
    svm_team_run(job.team, train_part, &job, parts, many ? 1000.0 * edges[parts] : 0);
    return svm_team_close(job.team);
}
