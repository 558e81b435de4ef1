#include "block.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 96, TASK_COLUMNS = 4 * PANEL }; /* that are computed together */
enum { L2_VALUES = 1 << 17 };
enum { MIRRORED_FEATURES = 128 }; /* from which a value costs more to compute than to fetch from another row */

void svm_block_free(svm_block *block) {
    free(block->coef);
    free(block->cache);
}

static bool grow(svm_block *block) {
    double **arrays[] = {&block->coef, &block->lower, &block->upper, &block->diagonal,
                         &block->descent, &block->rise, &block->fall, &block->scratch, &block->unsorted};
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
    block->pending = block->owner + length;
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
    size_t first = index * TASK_COLUMNS, count = MIN(TASK_COLUMNS, block->pending_count - first);
    ISA_PICK(svm_float64)->values(block->space, block->panels + first * (block->space->features + 1), count,
                                  job->vectors, job->owners.count, job->out + first, block->stride);
}

static void set_pending(svm_block *block, size_t column, int32_t variable) {
    const double *sample = svm_sample(block->space, block->samples, block->pending[column] = variable);
    ISA_PICK(svm_float64)->pack_column(block->space, sample, block->panels, column);
}

/* Completes new rows that hold the values of the pending variables, and strikes their own off that list. */
static void mirror(svm_block *block, const size_t *variables, size_t count, double *rows) {
    for (double *row = rows; row < rows + count * block->stride; row += block->stride) {
        memcpy(block->unsorted, row, block->pending_count * sizeof *row);
        for (size_t k = 0; k < block->pending_count; k++) row[block->pending[k]] = block->unsorted[k];
    }
    for (size_t j = 0; j < block->samples.count; j++) {
        const double *known = block->cached[j];
        if (!known || (known >= rows && known < rows + count * block->stride)) continue;
        for (size_t v = 0; v < count; v++) rows[v * block->stride + j] = known[variables[v]];
    }
    for (size_t k = block->pending_count; k--;)
        if (block->cached[block->pending[k]] && k < --block->pending_count)
            set_pending(block, k, block->pending[block->pending_count]);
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
        if (*owner >= 0 && block->mirrors) set_pending(block, block->pending_count++, *owner);
        block->cached[*owner = variables[v]] = job.out + v * block->stride;
        rows[v] = block->rows[*owner];
    }
    if (space->kernel.kind == KAF_SVM_PRECOMPUTED) {
        for (size_t v = 0; v < count; v++) {
            const double *row = svm_sample(space, job.owners, v);
            for (size_t s = 0; s < size; s++) job.out[v * block->stride + s] = row[block->rows[s]];
        }
    } else {
        svm_product_code *code = ISA_PICK(svm_float64);
        code->pack_vectors(space, job.owners, block->vectors);
        size_t columns = block->pending_count;
        double cycles = svm_value_cycles(space) * count * columns;
        if (count == 1) code->values(space, block->panels, columns, block->vectors, 1, job.out, block->stride);
        else svm_team_run(block->team, fill_columns, &job, (columns + TASK_COLUMNS - 1) / TASK_COLUMNS, cycles);
        if (block->mirrors) mirror(block, variables, count, job.out);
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
    size_t most = features < 24 ? 1 : features * block->padded < L2_VALUES ? 12 : 72;
    size_t kept = keep ? (size_t)(keep - block->cache) / block->stride : block->slots;
    /* SMO sweeps the variables, so replacing every row in turn would always evict the next one needed. */
    bool holds_most = block->mirrors && 2 * block->slots > block->samples.count;
    size_t pinned = holds_most ? block->slots - MAX(2, block->slots / 8) : 0;
    while (block->next_slot == kept || block->next_slot == block->slots)
        block->next_slot = block->next_slot == block->slots ? pinned : kept + 1;
    if (pinned && block->owner[block->next_slot] >= 0) most = 6; /* a guess may be evicted before its use */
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
    ISA_PICK(svm_float64)->pack_panels(block->space, block->samples, block->panels);
    block->mirrors = block->space->features >= MIRRORED_FEATURES;
    block->pending_count = block->samples.count;
    for (size_t i = 0; i < block->samples.count; i++) block->pending[i] = i;
    size_t list[MOST_ROWS], count = 0;
    for (size_t i = 0; eager && i < block->samples.count && block->next_slot + count < block->slots; i++) {
        if (violation(block, i) >= 0) list[count++] = i;
        if (count == MOST_ROWS) fill(block, list, count), count = 0;
    }
    if (count) fill(block, list, count);
}
