/* The threads of one library call, and the reason to stop it early. Nothing here spins. */
#ifndef KAF_SVM_TEAM_H
#define KAF_SVM_TEAM_H

#include <stdbool.h>

#include "kaf.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef struct svm_team svm_team;
typedef void svm_task(void *context, size_t index);

svm_team *svm_team_open(int threads, int (*poll)(int64_t));
kaf_svm_error svm_team_close(svm_team *team);

/* Runs task(context, 0..count-1). Helpers join in if the whole takes enough `cycles` to repay waking them,
   and this is not a call from inside another shared run. */
void svm_team_run(svm_team *team, svm_task *task, void *context, size_t count, double cycles);

/* Counts progress, polls the caller when that is due, and says whether to give up. */
bool svm_team_stopped(svm_team *team, int64_t new_iterations);

/* Memory aligned for vectors, for free(). If there is none, the result is NULL and the team stops. */
void *svm_team_alloc(svm_team *team, size_t count, size_t size);

#endif
