/* The state of one problem in training, and the choice of the variables to work on. */
#ifndef KAF_SVM_TRAINER_H
#define KAF_SVM_TRAINER_H

#include "block.h"

typedef struct {
    kaf_svm_problem problem;
    const kaf_svm_settings *settings;
    svm_team *team;
    svm_space space;
    svm_block block;
    size_t size, block_size;
    double *descent; /* minus the objective's gradient */
    double *diagonal;
    uint8_t *recent; /* in the last working set */

    /* Scratch, with room for every variable. `chosen` is left clear. */
    double *change, *sums;
    int64_t *source_rows, *target_rows;
    uint8_t *chosen;

    kaf_svm_status status;
    int64_t iterations;
    double bias;          /* of the last working set */
    double travel, reach; /* the sum of |step| sqrt(K_ii), and the largest sqrt(K_ii): they bound the rounding */
    size_t visits, revisits; /* by working sets since block_size last grew: to all variables, and to free ones */
} svm_trainer;

typedef struct {
    uint32_t *members; /* in rising order */
    size_t size;
} svm_set;

typedef struct {
    double top, bottom; /* the largest descent that can rise, and the smallest that can fall */
    size_t free;
} svm_extremes;

static inline bool can_rise(const svm_trainer *t, size_t s) { return t->problem.coef[s] < t->problem.upper[s]; }
static inline bool can_fall(const svm_trainer *t, size_t s) { return t->problem.coef[s] > t->problem.lower[s]; }
static inline bool is_free(const svm_trainer *t, size_t s) { return can_rise(t, s) & can_fall(t, s); }

/* Also notices an overflow. */
svm_extremes svm_measure(svm_trainer *t, svm_set set);

/* Each fills `list`, and returns its length. The first lists those that belong to some violating pair. */
size_t svm_list_unsettled(const svm_trainer *t, svm_set set, svm_extremes e, uint32_t *list);
size_t svm_list_working_set(svm_trainer *t, svm_set set, svm_extremes e, uint32_t *list);

#endif
