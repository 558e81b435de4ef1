/* Between KRLS's matrices and queue and kaf_filter_state. */
#include <string.h>

#include "filter.h"

/* Reads the lower triangle alone, and fills both. */
static void copy_square(double *to, size_t to_stride, const double *from, size_t from_stride, int size) {
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i; j++) to[i * to_stride + j] = to[j * to_stride + i] = from[i * from_stride + j];
}

void kaf_krls_save(const kaf_filter *f, kaf_filter_state *state) {
    const size_t size = f->now.size, features = f->schedule.features, outputs = f->schedule.outputs;
    copy_square(state->inverse, size, f->array[INVERSE], f->now.capacity, size);
    copy_square(state->projection, size, f->array[PROJECTION], f->now.capacity, size);
    for (size_t o = 0; is_tracker(f) && size && o < outputs; o++)
        memcpy(state->means + o * size, matrix_row(f, MEANS, o), size * sizeof(double));
    for (int i = 0; i < f->now.queued; i++) {
        const double *row = queued_row(f, f->now.row - f->now.queued + i);
        memcpy(state->queued_inputs + i * features, row, features * sizeof *row);
        memcpy(state->queued_targets + i * outputs, row + features, outputs * sizeof *row);
    }
}

void kaf_krls_load(kaf_filter *f, const kaf_filter_state *state) {
    const size_t size = f->now.size, features = f->schedule.features, outputs = f->schedule.outputs;
    copy_square(f->array[INVERSE], f->now.capacity, state->inverse, size, size);
    copy_square(f->array[PROJECTION], f->now.capacity, state->projection, size, size);
    for (size_t o = 0; is_tracker(f) && size && o < outputs; o++)
        memcpy(matrix_row(f, MEANS, o), state->means + o * size, size * sizeof(double));
    for (int i = 0; i < f->now.queued; i++) {
        double *row = queued_row(f, f->now.row - f->now.queued + i);
        memcpy(row, state->queued_inputs + i * features, features * sizeof *row);
        memcpy(row + features, state->queued_targets + i * outputs, outputs * sizeof *row);
    }
}
