#include "team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { CYCLES_PER_THREAD = 150000, POLL_NANOSECONDS = 50000000, HUGE_PAGE = 2 << 20 };

/* The caller waits only for tasks that have begun, never for a helper that the system has yet to schedule.
   So helpers are detached, and whoever leaves last frees the team. */
struct svm_team {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    int threads, members;
    bool closed;

    svm_task *task; /* NULL between shared runs */
    void *context;
    size_t next, count, running;

    pthread_t caller;
    int (*poll)(int64_t);
    int64_t poll_time;
    atomic_int iterations, error;
};

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

svm_team *svm_team_open(int threads, int (*poll)(int64_t)) {
    svm_team *team = malloc(sizeof *team);
    if (team)
        *team = (svm_team){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
                           .threads = threads, .members = 1, .caller = pthread_self(), .poll = poll,
                           .poll_time = now(CLOCK_MONOTONIC) + POLL_NANOSECONDS};
    return team;
}

/* This and the next are called with the lock held. */
static void leave(svm_team *team) {
    bool last = --team->members == 0;
    pthread_mutex_unlock(&team->lock);
    if (last) free(team);
}

static void take_tasks(svm_team *team) {
    while (team->next < team->count) {
        size_t index = team->next++;
        team->running++;
        pthread_mutex_unlock(&team->lock);
        if (!svm_team_stopped(team, 0)) team->task(team->context, index);
        pthread_mutex_lock(&team->lock);
        team->running--;
    }
}

static void *help(void *argument) {
    svm_team *team = argument;
    pthread_mutex_lock(&team->lock);
    for (take_tasks(team); !team->closed; take_tasks(team)) {
        if (!team->running) pthread_cond_signal(&team->finished);
        pthread_cond_wait(&team->posted, &team->lock);
    }
    leave(team);
    return NULL;
}

kaf_svm_error svm_team_close(svm_team *team) {
    kaf_svm_error error = team->error;
    pthread_mutex_lock(&team->lock);
    team->closed = true;
    pthread_cond_broadcast(&team->posted);
    leave(team);
    return error;
}

void svm_team_run(svm_team *team, svm_task *task, void *context, size_t count, double cycles) {
    int wanted = MIN(MIN((double)team->threads, (double)count), cycles / CYCLES_PER_THREAD);
    if (wanted < 2 || team->task) {
        for (size_t index = 0; index < count && !svm_team_stopped(team, 0); index++) task(context, index);
        return;
    }
    pthread_mutex_lock(&team->lock);
    team->task = task, team->context = context, team->next = 0, team->count = count;
    for (pthread_t helper; team->members < wanted && !pthread_create(&helper, NULL, help, team); team->members++)
        pthread_detach(helper);
    pthread_cond_broadcast(&team->posted);
    take_tasks(team);
    while (team->running) {
        int64_t until = now(CLOCK_REALTIME) + POLL_NANOSECONDS;
        struct timespec deadline = {until / 1000000000, until % 1000000000};
        pthread_cond_timedwait(&team->finished, &team->lock, &deadline);
        pthread_mutex_unlock(&team->lock);
        svm_team_stopped(team, 0);
        pthread_mutex_lock(&team->lock);
    }
    team->task = NULL;
    pthread_mutex_unlock(&team->lock);
}

bool svm_team_stopped(svm_team *team, int64_t new_iterations) {
    if (team->error || !team->poll) return team->error;
    if (new_iterations) team->iterations += new_iterations;
    if (pthread_equal(pthread_self(), team->caller) && now(CLOCK_MONOTONIC) > team->poll_time) {
        if (team->poll(atomic_exchange(&team->iterations, 0))) team->error = KAF_SVM_STOPPED;
        team->poll_time = now(CLOCK_MONOTONIC) + POLL_NANOSECONDS;
    }
    return team->error;
}

void *svm_team_alloc(svm_team *team, size_t count, size_t size) {
    void *memory;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        posix_memalign(&memory, bytes >= 2 * HUGE_PAGE ? HUGE_PAGE : 64, MAX(bytes, 1))) {
        team->error = KAF_SVM_NO_MEMORY;
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* The first touch of a small page costs more than computing the kernel values that fill it. */
    if (bytes >= 2 * HUGE_PAGE) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}
