/* A working set: some of a problem's variables, solved with the others held still, and their kernel cache. */
#ifndef KAF_SVM_BLOCK_H
#define KAF_SVM_BLOCK_H

#include "kernel.h"

/* Added to a variable's descent, it takes the variable out of a search for the smallest or largest. */
#define BARRED 1e300

enum { MOST_NEWTON_VARIABLES = 2048 };

/* What the kernel rows get of the cache. The rest is for the matrix of a Newton step. */
static inline size_t svm_row_cache_bytes(size_t cache_bytes) {
    return cache_bytes - MIN(cache_bytes / 2, sizeof(double) * MOST_NEWTON_VARIABLES * MOST_NEWTON_VARIABLES);
}

typedef struct {
    svm_team *team;
    const svm_space *space;
    svm_samples samples; /* one for each variable */
    size_t padded;       /* the length of the arrays, a whole number of panels */

    double *coef, *lower, *upper, *diagonal;
    double *descent;     /* minus the objective's gradient, less any constant */
    double bias;         /* roughly the descent at which a variable is content */
    double *rise, *fall; /* 0 where coef can move that way, and else -BARRED and +BARRED */
    double *scratch, *panels, *vectors;
    int64_t *rows;

    /* Rows of the kernel matrix between the variables, replaced round robin. */
    double *cache, **cached;
    int32_t *owner;
    size_t cache_bytes, slots, next_slot, stride;

    /* The matrix is symmetric. If its values are dear, a new row copies those that the cached rows have, and the
       panels hold only the other variables. */
    bool mirrors;
    int32_t *pending;
    size_t pending_count;
    double *unsorted;

    size_t capacity, cache_length;

    double smo_cycles, smo_gain; /* since the last Newton steps: SMO's work, and the fall of the objective */
    double newton_debt;          /* the cycles that SMO is owed before the next */
    bool newton_leads;
    double ridge; /* the relative shift of the diagonal that last made a factorisation succeed */
} svm_block;

/* Makes room for `size` variables and empties the cache. The caller then fills in rows, coef, lower, upper,
   diagonal and descent, and calls svm_block_prepare. */
bool svm_block_resize(svm_block *block, size_t size);
/* `eager` computes the rows that are likely to be needed in one go, which is faster than one by one. */
void svm_block_prepare(svm_block *block, bool eager);
void svm_block_free(svm_block *block);

/* Computes row i, and evicts any row but `keep`. */
const double *svm_block_miss(svm_block *block, size_t i, const double *keep);

static inline const double *svm_block_row(svm_block *block, size_t i, const double *keep) {
    return block->cached[i] ? block->cached[i] : svm_block_miss(block, i, keep);
}

static inline void svm_block_set(svm_block *block, size_t i, double coef) {
    block->coef[i] = coef;
    block->rise[i] = coef < block->upper[i] ? 0 : -BARRED;
    block->fall[i] = coef > block->lower[i] ? 0 : BARRED;
}

static inline bool svm_block_is_free(const svm_block *block, size_t i) { return block->rise[i] == block->fall[i]; }

/* Sequential minimal optimisation, until the gap is within tol. Returns the iterations made. */
typedef int64_t svm_smo_code(svm_block *block, double tol, int64_t max_iter, bool second_order);
ISA_DECLARE(svm_smo_code, svm_smo);

/* Minimises over the free variables at once, if that is likely to pay. Says whether any moved. */
typedef bool svm_newton_code(svm_block *block);
ISA_DECLARE(svm_newton_code, svm_newton);

#endif
