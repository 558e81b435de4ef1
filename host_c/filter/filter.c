/* A filter's life and memory: everything that does not depend on its arithmetic. */
#include "filter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64 }; /* bytes of alignment, and also the step of the capacity, which keeps every row aligned */

enum { SMALL_ROW = 512 }; /* bytes of kernels */

typedef struct {
    uint64_t rows, row_bytes;
} shape;

static uint64_t whole_lines(uint64_t count) { return (count + LINE - 1) / LINE * LINE; }

static void *zeros(uint64_t bytes) {
    void *memory = bytes <= PTRDIFF_MAX ? aligned_alloc(LINE, bytes) : NULL;
    return memory ? memset(memory, 0, bytes) : NULL;
}

static shape shape_of(const kaf_filter *f, int array, uint64_t capacity) {
    const uint64_t lane = f->arithmetic->lane_bytes, number = f->arithmetic->number_bytes;
    const uint64_t features = f->schedule.features;
    switch (array) {
    case CENTRES: return (shape){1, capacity * ((is_linear(f) ? 0 : features) + CENTRE_EXTRAS) * lane};
    case WEIGHTS: return (shape){1, capacity * number};
    case SHOWN_AT: return (shape){1, capacity * sizeof(int64_t)};
    case USED:
    case FAR: return (shape){1, capacity};
    case KERNELS: return (shape){f->slots, capacity * lane};
    case LEVELS: return (shape){f->slots, f->schedule.weight_delay > 1 ? capacity * lane : 0};
    case UPDATES: return (shape){1, whole_lines(f->slots * 3 * number)};
    case INVERSE:
    case PROJECTION: return (shape){is_krls(f) ? capacity : 0, capacity * number};
    case QUEUE: return (shape){is_krls(f), whole_lines(f->slots * (features + 1) * number)};
    case HITS: return (shape){f->slots, capacity};
    case EXPANDED: return (shape){!is_linear(f), capacity * (features + 1) * lane};
    default: return (shape){2, capacity * number};
    }
}

static uint64_t bytes_for(const kaf_filter *f, int capacity) {
    uint64_t bytes = 0;
    for (int i = 0; i < ARRAYS; i++) bytes += shape_of(f, i, capacity).rows * shape_of(f, i, capacity).row_bytes;
    return bytes;
}

static void lay_out(kaf_filter *f) {
    char *next = f->memory;
    for (int i = 0; i < ARRAYS; i++) {
        const shape array = shape_of(f, i, f->now.capacity);
        for (int n = 0; i <= HITS && f->ring[i] && n < 3 * f->slots; n++)
            f->ring[i][n] = next + (n & (f->slots - 1)) * array.row_bytes;
        f->array[i] = next;
        next += array.rows * array.row_bytes;
    }
    f->state_bytes = (char *)f->array[STATE_ARRAYS] - f->memory;
    f->bytes = next - f->memory;
}

bool kaf_filter_reserve(kaf_filter *f, int entries) {
    const int old = f->now.capacity;
    if (entries <= old) return true;
    if (entries > 1 << 28) return false;
    const int capacity = whole_lines(entries > old + old / 2 ? entries : old + old / 2);
    char *memory = zeros(bytes_for(f, capacity)), *to = memory;
    if (!memory) return false;
    for (int i = 0; old && i < ARRAYS; i++) {
        const shape from = shape_of(f, i, old), wider = shape_of(f, i, capacity);
        for (uint64_t row = 0; row < from.rows; row++)
            memcpy(to + row * wider.row_bytes, (char *)f->array[i] + row * from.row_bytes, from.row_bytes);
        to += wider.rows * wider.row_bytes;
    }
    free(f->memory);
    f->memory = memory;
    f->now.capacity = capacity;
    lay_out(f);
    return true;
}

/* Rings are short where the dictionary may be large, so that they stay in the cache. */
static void choose_lengths(kaf_filter *f) {
    const int features = f->schedule.features, entries = is_linear(f) ? features : f->schedule.max_size;
    const bool small = entries && entries <= SMALL_ROW / f->arithmetic->lane_bytes;
    f->chunk_rows = features <= 64 ? CHUNK : features <= 256 ? CHUNK / 4 : PATTERN;
    f->depth = f->arithmetic->lookahead + 1;
    if (f->depth < f->schedule.weight_delay) f->depth = f->schedule.weight_delay;
    for (f->slots = small ? GROUP : 16; f->slots < f->depth + 3 * TILE;) f->slots *= 2;
    f->group_rows = f->slots - f->depth < GROUP ? (f->slots - f->depth) / TILE * TILE : GROUP;
}

/* Points a filter at the buffers that never grow, which follow it at `base`. Returns the bytes of all. */
static uint64_t place_buffers(kaf_filter *f, uintptr_t base, uint64_t table_entries, uint64_t reciprocals) {
    uint64_t bytes = whole_lines(sizeof *f);
#define PLACE(buffer, size) (f->buffer = (void *)(uintptr_t)(base + bytes), bytes += whole_lines(size))
    const uint64_t features = f->schedule.features, rows = f->chunk_rows + 2 * TILE, floats = !table_entries;
    PLACE(features, rows * features * f->arithmetic->lane_bytes + LINE);
    PLACE(expanded_features, floats * rows * features * f->arithmetic->lane_bytes + LINE);
    PLACE(row_terms, rows * sizeof(double) + LINE);
    PLACE(targets, rows * sizeof(double));
    PLACE(bases, rows * sizeof(double));
    PLACE(predictions, rows * sizeof(double));
    PLACE(offsets, floats * PATTERN * features * sizeof(double));
    PLACE(scales, floats * PATTERN * features * sizeof(double));
    PLACE(kernel_table, table_entries * sizeof(kernel_entry));
    PLACE(reciprocal_table, reciprocals * sizeof(int32_t));
    PLACE(ring[KERNELS], 3 * f->slots * sizeof(void *));
    PLACE(ring[LEVELS], 3 * f->slots * sizeof(void *));
    PLACE(ring[HITS], 3 * f->slots * sizeof(void *));
    return bytes;
}

static kaf_filter *create(kaf_filter model, uint64_t table_entries, uint64_t reciprocals) {
    const int features = model.schedule.features;
    choose_lengths(&model);
    kaf_filter *f = zeros(place_buffers(&model, 0, table_entries, reciprocals));
    if (!f) return NULL;
    *f = model;
    place_buffers(f, (uintptr_t)f, table_entries, reciprocals);
    f->now.origin = NAN;
    if (!kaf_filter_reserve(f, is_linear(f) ? features : 1)) {
        free(f);
        return NULL;
    }
    if (is_linear(f)) f->now.size = features;
    return f;
}

static void set_schedule(kaf_filter *f, const kaf_schedule *schedule, int most_terms) {
    kaf_schedule wanted = *schedule;
    wanted.features = f->schedule.features;
    wanted.weight_delay = f->schedule.weight_delay;
    if (most_terms >= wanted.weight_delay) most_terms = wanted.weight_delay - 1;
    if (most_terms < 64) wanted.terms &= (UINT64_C(1) << most_terms) - 1;
    f->schedule = wanted;
}

void kaf_filter_configure_float(kaf_filter *f, const kaf_schedule *schedule, const kaf_float_settings *settings) {
    set_schedule(f, schedule, 64);
    const kaf_filter_method method = f->real.method;
    f->real = *settings;
    f->real.method = method;
    f->coarse = settings->coarse && f->schedule.terms ? *settings->coarse : (kaf_coarse_levels){0};
    const int features = f->schedule.features;
    for (int row = 0; row < PATTERN; row++)
        for (int i = 0; i < features; i++) {
            f->offsets[row * features + i] = settings->input_offset ? settings->input_offset[i] : 0;
            f->scales[row * features + i] = settings->input_scale ? settings->input_scale[i] : 1;
        }
    f->arithmetic->refresh(f);
}

void kaf_filter_configure_core(kaf_filter *f, const kaf_schedule *schedule, const kaf_core_settings *settings) {
    set_schedule(f, schedule, f->format.correction_terms);
    f->codes = *settings;
    f->arithmetic->refresh(f);
}

kaf_filter *kaf_filter_new_float(const kaf_schedule *schedule, const kaf_float_settings *settings,
                                 kaf_sample_type precision) {
    kaf_filter model = {.schedule = *schedule, .real = *settings};
    const bool moderate = is_linear(&model) || (settings->gamma > 1e-25 && settings->gamma < 1e25);
    const bool single = precision == KAF_SAMPLE_FLOAT32 && moderate && !is_krls(&model);
    model.arithmetic = single ? ISA_PICK(kaf_filter_float32) : ISA_PICK(kaf_filter_float64);
    kaf_filter *f = create(model, 0, 0);
    if (f) kaf_filter_configure_float(f, schedule, settings);
    return f;
}

kaf_filter *kaf_filter_new_core(const kaf_schedule *schedule, const kaf_core_settings *settings,
                                const kaf_core_format *format) {
    kaf_filter model = {.arithmetic = ISA_PICK(kaf_filter_integer), .schedule = *schedule, .format = *format};
    if (format->coarse && schedule->weight_delay > 1) model.coarse = *format->coarse;
    const int entries = 1 << format->exponential_bits, reciprocals = 1 << format->reciprocal_bits;
    kaf_filter *f = create(model, entries + 1, reciprocals);
    if (!f) return NULL;
    for (int i = 0; i < entries; i++)
        f->kernel_table[i + 1] = (kernel_entry){format->kernel_table[i], format->norm_table[i]};
    memcpy(f->reciprocal_table, format->reciprocal_table, reciprocals * sizeof(int32_t));
    kaf_filter_configure_core(f, schedule, settings);
    return f;
}

void kaf_filter_free(kaf_filter *f) {
    if (!f) return;
    free(f->memory);
    free(f->marked_memory);
    free(f);
}

kaf_outcome kaf_filter_run(kaf_filter *f, const void *x, const void *y, kaf_sample_type type, int64_t length,
                           int64_t history, void *out, kaf_sample_type out_type) {
    return f->arithmetic->run(f, &(kaf_rows){x, y, out, length, history, type, out_type});
}

void kaf_filter_save(kaf_filter *f, kaf_filter_state *state) {
    const filter_counters *now = &f->now;
    state->size = is_linear(f) ? 0 : now->size;
    state->pointer = now->pointer;
    state->phase = now->row % 4;
    state->guard_left = now->guard_until > now->row ? now->guard_until - now->row : 0;
    state->queued = now->queued;
    state->replacements = now->replacements;
    state->peak = now->peak;
    if (state->weights) f->arithmetic->save(f, state);
}

bool kaf_filter_load(kaf_filter *f, const kaf_filter_state *state) {
    if (!kaf_filter_reserve(f, state->size)) return false;
    memset(f->memory, 0, f->bytes);
    f->now = (filter_counters){
        .row = state->phase,
        .guard_until = (int64_t)state->phase + state->guard_left,
        .replacements = state->replacements,
        .size = is_linear(f) ? f->schedule.features : state->size,
        .capacity = f->now.capacity,
        .pointer = state->pointer,
        .queued = state->queued,
        .peak = state->peak,
        .origin = NAN,
    };
    f->arithmetic->load(f, state);
    f->arithmetic->refresh(f);
    return true;
}

bool kaf_filter_mark(kaf_filter *f) {
    if (f->marked_bytes < f->state_bytes) {
        char *larger = realloc(f->marked_memory, f->state_bytes);
        if (!larger) return false;
        f->marked_memory = larger;
        f->marked_bytes = f->state_bytes;
    }
    f->marked = f->now;
    memcpy(f->marked_memory, f->memory, f->state_bytes);
    return true;
}

/* The memory has only grown since the mark, so the old layout fits in it. */
void kaf_filter_rollback(kaf_filter *f) {
    if (!f->marked_memory) return;
    f->now = f->marked;
    lay_out(f);
    memcpy(f->memory, f->marked_memory, f->state_bytes);
    memset(f->memory + f->state_bytes, 0, f->bytes - f->state_bytes);
    f->arithmetic->refresh(f);
}
