#include "block.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 96, TASK_COLUMNS = 4 * PANEL }; /* that are computed together */
enum { L2_VALUES = 1 << 17 };

void svm_block_free(svm_block *block) {
    free(block->coef);
    free(block->cache);
}

static bool grow(svm_block *block) {
    double **arrays[] = {&block->coef, &block->lower, &block->upper, &block->diagonal,
                         &block->descent, &block->rise, &block->fall, &block->scratch};
    size_t count = sizeof arrays / sizeof *arrays, length = block->padded;
    size_t packed = block->space->kernel.kind == KAF_SVM_PRECOMPUTED ? 0 : block->space->features + 1;
    free(block->coef);
    size_t per_variable = (count + 3 + packed) * sizeof(double);
    double *next = block->coef = svm_team_alloc(block->team, length + MIN(length, MOST_ROWS), per_variable);
    if (!next) return false;
    for (size_t a = 0; a < count; a++, next += length) *arrays[a] = next;
    block->rows = (int64_t *)next;
    block->cached = (double **)(next + length);
    block->owner = (int32_t *)(next + 2 * length);
    block->panels = next + 3 * length;
    block->vectors = block->panels + packed * length;
    block->capacity = length;
    return true;
}

bool svm_block_resize(svm_block *block, size_t size) {
    block->padded = svm_panels(size) * PANEL;
    if (block->padded > block->capacity && !grow(block)) return false;
    block->samples.rows = block->rows;
    block->samples.count = size;
    block->stride = block->padded + 8; /* keeps a column's values out of one set of the CPU's cache */
    block->slots = MAX(2, MIN(size, block->cache_bytes / sizeof(double) / block->stride));
    block->next_slot = 0;
    if (block->slots * block->stride > block->cache_length) {
        free(block->cache);
        block->cache_length = block->slots * block->stride;
        if (!(block->cache = svm_team_alloc(block->team, block->cache_length, sizeof(double)))) return false;
    }
    for (size_t i = 0; i < block->padded; i++) block->cached[i] = NULL, block->owner[i] = -1;
    for (size_t i = size; i < block->padded; i++)
        block->coef[i] = block->lower[i] = block->upper[i] = block->diagonal[i] = block->descent[i] = 0;
    return true;
}

typedef struct {
    const svm_block *block;
    svm_samples owners;
    const double *vectors; /* the owners, packed */
    double *out;
} fill_job;

static void fill_columns(void *context, size_t index) {
    const fill_job *job = context;
    const svm_block *block = job->block;
    size_t first = index * TASK_COLUMNS, count = MIN(TASK_COLUMNS, block->samples.count - first);
    ISA_PICK(svm_kernels)->values(block->space, block->panels + first * (block->space->features + 1), count,
                                  job->vectors, job->owners.count, job->out + first, block->stride);
}

/* Computes the rows of some variables, into the slots from next_slot on. */
static void fill(svm_block *block, const size_t *variables, size_t count) {
    const svm_space *space = block->space;
    size_t size = block->samples.count;
    int64_t rows[MOST_ROWS];
    fill_job job = {block, {block->samples.matrix, rows, count}, block->vectors,
                    block->cache + block->next_slot * block->stride};
    for (size_t v = 0; v < count; v++, block->next_slot++) {
        int32_t *owner = block->owner + block->next_slot;
        if (*owner >= 0) block->cached[*owner] = NULL;
        block->cached[*owner = variables[v]] = job.out + v * block->stride;
        rows[v] = block->rows[*owner];
    }
    if (space->kernel.kind == KAF_SVM_PRECOMPUTED) {
        for (size_t v = 0; v < count; v++) {
            const double *row = svm_sample(space, job.owners, v);
            for (size_t s = 0; s < size; s++) job.out[v * block->stride + s] = row[block->rows[s]];
        }
    } else {
        svm_kernel_code *code = ISA_PICK(svm_kernels);
        code->pack_vectors(space, job.owners, block->vectors);
        double cycles = svm_value_cycles(space) * count * size;
        if (count == 1) code->values(space, block->panels, size, block->vectors, 1, job.out, block->stride);
        else svm_team_run(block->team, fill_columns, &job, (size + TASK_COLUMNS - 1) / TASK_COLUMNS, cycles);
    }
    for (size_t v = 0; v < count; v++)
        memset(job.out + v * block->stride + size, 0, (block->padded - size) * sizeof(double));
}

/* Positive if the variable wants to move. */
static double violation(const svm_block *block, size_t i) {
    double descent = block->descent[i] - block->bias;
    return MAX(descent + block->rise[i], -descent - block->fall[i]);
}

/* Appends to `list` the worst violators that have no row yet, up to `most` in all. */
static size_t add_likely(const svm_block *block, size_t *list, size_t most) {
    double worst[MOST_ROWS] = {HUGE_VAL}, least = 0;
    size_t count = 1;
    for (size_t i = 0; i < block->samples.count; i++) {
        double key = violation(block, i);
        if (!(key > least) || block->cached[i] || i == list[0]) continue;
        size_t place = count < most ? count++ : count - 1;
        for (; worst[place - 1] < key; place--) worst[place] = worst[place - 1], list[place] = list[place - 1];
        worst[place] = key, list[place] = i;
        if (count == most) least = worst[count - 1];
    }
    return count;
}

const double *svm_block_miss(svm_block *block, size_t i, const double *keep) {
    /* With many features, reading the panels costs more than using them, so several rows share a pass. */
    size_t features = block->space->kernel.kind == KAF_SVM_PRECOMPUTED ? 0 : block->space->features;
    size_t most = features < 24 ? 1 : features * block->padded < L2_VALUES ? 12 : 36;
    size_t kept = keep ? (size_t)(keep - block->cache) / block->stride : block->slots;
    while (block->next_slot == kept || block->next_slot == block->slots)
        block->next_slot = block->next_slot == block->slots ? 0 : kept + 1;
    most = MIN(most, (kept > block->next_slot ? kept : block->slots) - block->next_slot);
    size_t list[MOST_ROWS];
    list[0] = i;
    fill(block, list, most > 1 ? add_likely(block, list, most) : 1);
    return block->cached[i];
}

void svm_block_prepare(svm_block *block, bool eager) {
    for (size_t i = 0; i < block->padded; i++) svm_block_set(block, i, block->coef[i]);
    block->bias = 0;
    if (block->space->kernel.kind == KAF_SVM_PRECOMPUTED) return;
    ISA_PICK(svm_kernels)->pack_panels(block->space, block->samples, block->panels);
    size_t list[MOST_ROWS], count = 0;
    for (size_t i = 0; eager && i < block->samples.count && block->next_slot + count < block->slots; i++) {
        if (violation(block, i) >= 0) list[count++] = i;
        if (count == MOST_ROWS) fill(block, list, count), count = 0;
    }
    if (count) fill(block, list, count);
}
