/* These loops run over every variable in every round, so they avoid branches that depend on the data. */
#include <float.h>
#include <math.h>

#include "trainer.h"

enum { BINS = 1024 };

static double rising(const svm_trainer *t, size_t s) {
    static const double penalty[] = {-BARRED, 0};
    return t->descent[s] + penalty[can_rise(t, s)];
}

static double falling(const svm_trainer *t, size_t s) {
    static const double penalty[] = {BARRED, 0};
    return t->descent[s] + penalty[can_fall(t, s)];
}

svm_extremes svm_measure(svm_trainer *t, svm_set set) {
    svm_extremes e = {-BARRED, BARRED, 0};
    double total = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = set.members[k];
        e.top = MAX(e.top, rising(t, s));
        e.bottom = MIN(e.bottom, falling(t, s));
        e.free += is_free(t, s);
        total += fabs(t->descent[s]);
    }
    if (!(total < BARRED * DBL_EPSILON)) t->status = KAF_SVM_OVERFLOW;
    return e;
}

size_t svm_list_unsettled(const svm_trainer *t, svm_set set, svm_extremes e, uint32_t *list) {
    size_t count = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = list[count] = set.members[k];
        count += (rising(t, s) >= e.bottom) | (falling(t, s) <= e.top);
    }
    return count;
}

static size_t choose(svm_trainer *t, size_t s) {
    bool fresh = !t->chosen[s];
    t->chosen[s] = true;
    return fresh;
}

/* Chooses about `wanted` violators on one side. Some are the worst, found with a histogram. The rest are an even
   sample, because the worst tend to lie together, and a set of them alone has little room to move. */
static size_t choose_violators(svm_trainer *t, svm_set set, svm_extremes e, bool rises, size_t wanted) {
    uint32_t *candidates = (uint32_t *)t->source_rows, counts[BINS] = {0};
    double *distances = t->sums; /* from the worst */
    double gap = e.top - e.bottom, scale = MIN((BINS - 1) / gap, DBL_MAX);
    size_t size = 0, worst = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = candidates[size] = set.members[k];
        double distance = distances[size] = rises ? e.top - rising(t, s) : falling(t, s) - e.bottom;
        size += (distance <= gap) & !t->chosen[s];
    }
    if (!size) return 0;
    for (size_t k = 0; k < size; k++) {
        counts[(int)(scale * distances[k])]++;
        if (!distances[k]) worst = k;
    }
    size_t edge = 0, left = size <= wanted ? size : wanted / (t->space.kernel.kind == KAF_SVM_LINEAR ? 4 : 2);
    while (edge < BINS - 1 && counts[edge] < left) left -= counts[edge++];

    double to_bias = rises ? e.top - t->bias : t->bias - e.bottom;
    size_t taken = choose(t, candidates[worst]), pool = 0;
    for (size_t k = 0; k < size; k++) {
        size_t bin = (int)(scale * distances[k]);
        if (bin < edge || (bin == edge && left && left--)) taken += choose(t, candidates[k]);
        else candidates[pool] = candidates[k], pool += distances[k] <= to_bias;
    }
    size_t samples = taken < wanted ? MIN(pool, wanted - taken) : 0;
    for (size_t k = 0; k < samples; k++) taken += choose(t, candidates[(uint64_t)k * pool / samples]);
    return taken;
}

size_t svm_list_working_set(svm_trainer *t, svm_set set, svm_extremes e, uint32_t *list) {
    /* Keeping the last set's free variables stops successive rounds from undoing each other. */
    size_t count = 0;
    for (size_t k = 0; k < set.size && count < t->block_size / 2; k++)
        if (t->recent[set.members[k]] && is_free(t, set.members[k])) count += choose(t, set.members[k]);
    count += choose_violators(t, set, e, true, (t->block_size - count) / 2);
    choose_violators(t, set, e, false, t->block_size - count);
    count = 0;
    for (size_t k = 0; k < set.size; k++) {
        size_t s = list[count] = set.members[k];
        count += t->recent[s] = t->chosen[s];
        t->chosen[s] = false;
    }
    return count;
}
