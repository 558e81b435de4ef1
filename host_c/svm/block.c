#include "block.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_TASK = 12 };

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
    double *next = block->coef = svm_team_alloc(block->team, length + 1, (count + 3 + packed) * sizeof *next);
    if (!next) return false;
    for (size_t a = 0; a < count; a++, next += length) *arrays[a] = next;
    block->rows = (int64_t *)next;
    block->cached = (double **)(next + length);
    block->owner = (int32_t *)(next + 2 * length);
    block->panels = next + 3 * length;
    block->vector = block->panels + packed * length;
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

/* Computes the rows of the owners of some slots. `vectors` has room for those owners, packed. */
static void fill_slots(svm_block *block, size_t first, size_t count, double *vectors) {
    svm_kernel_code *code = ISA_PICK(svm_kernels);
    const svm_space *space = block->space;
    size_t size = block->samples.count;
    double *out = block->cache + first * block->stride;
    int64_t rows[ROWS_PER_TASK];
    for (size_t v = 0; v < count; v++) rows[v] = block->rows[block->owner[first + v]];
    svm_samples owners = {block->samples.matrix, rows, count};
    if (space->kernel.kind == KAF_SVM_PRECOMPUTED) {
        for (size_t v = 0; v < count; v++) {
            const double *row = svm_sample(space, owners, v);
            for (size_t s = 0; s < size; s++) out[v * block->stride + s] = row[block->rows[s]];
        }
    } else {
        code->pack_vectors(space, owners, vectors);
        code->values(space, block->panels, size, vectors, count, out, block->stride);
    }
    for (size_t v = 0; v < count; v++) memset(out + v * block->stride + size, 0, (block->padded - size) * sizeof *out);
}

static const double *assign_slot(svm_block *block, size_t slot, size_t i) {
    if (block->owner[slot] >= 0) block->cached[block->owner[slot]] = NULL;
    block->owner[slot] = i;
    block->next_slot = slot + 1;
    return block->cached[i] = block->cache + slot * block->stride;
}

const double *svm_block_miss(svm_block *block, size_t i, const double *keep) {
    size_t slot = block->next_slot % block->slots;
    if (block->cache + slot * block->stride == keep) slot = (slot + 1) % block->slots;
    const double *row = assign_slot(block, slot, i);
    fill_slots(block, slot, 1, block->vector);
    return row;
}

static void fill_task(void *context, size_t index) {
    svm_block *block = context;
    double *vectors = svm_team_alloc(block->team, ROWS_PER_TASK * (block->space->features + 1), sizeof *vectors);
    size_t first = index * ROWS_PER_TASK;
    if (vectors) fill_slots(block, first, MIN(ROWS_PER_TASK, block->next_slot - first), vectors);
    free(vectors);
}

void svm_block_prepare(svm_block *block, bool eager) {
    size_t size = block->samples.count;
    for (size_t i = 0; i < block->padded; i++) svm_block_set(block, i, block->coef[i]);
    if (block->space->kernel.kind == KAF_SVM_PRECOMPUTED) return;
    ISA_PICK(svm_kernels)->pack_panels(block->space, block->samples, block->panels);
    if (!eager) return;
    /* The descents are relative to the bias, so their signs tell which variables want to move. */
    for (size_t i = 0; i < size && block->next_slot < block->slots; i++)
        if (block->descent[i] + block->rise[i] >= 0 || block->descent[i] + block->fall[i] <= 0)
            assign_slot(block, block->next_slot, i);
    size_t rows = block->next_slot;
    svm_team_run(block->team, fill_task, block, (rows + ROWS_PER_TASK - 1) / ROWS_PER_TASK,
                 svm_value_cycles(block->space) * rows * size);
}
