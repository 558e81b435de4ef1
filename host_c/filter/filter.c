/* A filter's life and memory: everything that does not depend on its arithmetic. */
#include "filter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64 }; /* bytes of alignment, and the step of the capacity, which keeps rows in whole vectors */

enum { SMALL_ROW = 512 }; /* bytes of slots' values */

typedef struct {
    uint64_t rows, row_bytes;
} shape;

static uint64_t whole_lines(uint64_t count) { return (count + LINE - 1) / LINE * LINE; }

static void *zeros(uint64_t bytes) {
    void *memory = bytes <= PTRDIFF_MAX - LINE ? aligned_alloc(LINE, whole_lines(bytes)) : NULL;
    return memory ? memset(memory, 0, bytes) : NULL;
}

static shape shape_of(const kaf_filter *f, int array, uint64_t capacity) {
    const uint64_t lane = f->arithmetic->lane_bytes, number = f->arithmetic->number_bytes, ring = f->ring_rows;
    const uint64_t features = f->schedule.features, outputs = f->schedule.outputs, slots = f->linear_lanes + capacity;
    switch (array) {
    case CENTRES: return (shape){1, capacity * (features + CENTRE_EXTRAS) * lane};
    case WEIGHTS: return (shape){outputs, slots * number};
    case SHOWN_AT: return (shape){1, capacity * sizeof(int64_t)};
    case USED:
    case FAR: return (shape){1, capacity};
    case VALUES: return (shape){ring, slots * lane};
    case LEVELS: return (shape){ring, f->coarse.count ? slots * lane : 0};
    case UPDATES: return (shape){1, whole_lines(ring * (1 + 2 * KAF_MAX_OUTPUTS) * number)};
    case PHASES: return (shape){phases_of(f) > 0, whole_lines((phases_of(f) + f->chunk_rows) * sizeof(double))};
    case INVERSE:
    case PROJECTION: return (shape){is_krls(f) ? capacity : 0, capacity * number};
    case GRAM: return (shape){is_tracker(f) ? capacity : 0, capacity * number};
    case MEANS: return (shape){is_tracker(f) ? outputs : 0, capacity * number};
    case QUEUE: return (shape){is_krls(f), whole_lines(ring * (features + outputs) * number)};
    case HITS: return (shape){ring, capacity};
    case EXPANDED: return (shape){1, capacity * (features + 1) * lane};
    default: return (shape){3, slots * number};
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
        for (int n = 0; i <= HITS && f->ring[i] && n < 3 * f->ring_rows; n++)
            f->ring[i][n] = next + (n & (f->ring_rows - 1)) * array.row_bytes;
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

static void choose_lengths(kaf_filter *f) {
    kaf_schedule *schedule = &f->schedule;
    const int channels = schedule->channels, lanes = f->arithmetic->lanes;
    filter_part *kernel = &f->parts[KERNEL_PART], *linear = &f->parts[LINEAR_PART];
    linear->differences = schedule->linear_differences;
    linear->ages = schedule->linear ? schedule->taps - linear->differences : 0;
    kernel->differences = schedule->features && schedule->kernel_differences;
    kernel->ages = schedule->features || !linear->ages ? schedule->taps - kernel->differences : 0; /* one finds gaps */
    f->linear_taps = linear->ages * channels;
    f->linear_slots = f->linear_taps + schedule->bias;
    f->linear_lanes = (f->linear_slots + lanes - 1) / lanes * lanes;
    schedule->closed |= !schedule->features;

    f->pattern = (PATTERN + channels - 1) / channels * channels;
    f->chunk_rows = channels > 256 ? CHUNK / 16 : channels > 64 || phases_of(f) ? KAF_PHASE_DELAY : CHUNK;
    f->depth = f->arithmetic->lookahead + 1;
    if (f->depth < schedule->weight_delay) f->depth = schedule->weight_delay;

    /* Rings are short where the rows may be long, so that they stay in the cache. */
    const bool bounded = schedule->max_size || !schedule->features;
    const bool small = bounded && schedule->max_size <= SMALL_ROW / f->arithmetic->lane_bytes - f->linear_lanes;
    for (f->ring_rows = small ? GROUP : 16; f->ring_rows < f->depth + 3 * TILE;) f->ring_rows *= 2;
    f->group_rows = f->ring_rows - f->depth < GROUP ? (f->ring_rows - f->depth) / TILE * TILE : GROUP;
}

/* Points a filter at the buffers that never grow, which follow it at `base`. Returns the bytes of all. */
static uint64_t place_buffers(kaf_filter *f, uintptr_t base, uint64_t table_entries, uint64_t reciprocals) {
    uint64_t bytes = whole_lines(sizeof *f);
#define PLACE(buffer, size) (f->buffer = (void *)(uintptr_t)(base + bytes), bytes += whole_lines(size))
    const uint64_t channels = f->schedule.channels, features = f->schedule.features, lane = f->arithmetic->lane_bytes;
    const uint64_t rows = f->chunk_rows + 2 * TILE, samples = (rows + f->schedule.taps) * channels;
    for (int part = 0; part < PARTS; part++) {
        PLACE(parts[part].values, (f->parts[part].ages ? samples : TILE * channels) * lane + LINE);
        PLACE(parts[part].flags, table_entries ? samples * sizeof(int32_t) : 0);
        PLACE(parts[part].scales, f->pattern * sizeof(double));
    }
    PLACE(offsets, f->pattern * sizeof(double));
    PLACE(raws, phases_of(f) || table_entries ? samples * sizeof(double) : 0);
    PLACE(faults, rows);
    PLACE(expanded_features, features ? expanded_plane(f) * channels * lane + 2 * LINE : 0);
    PLACE(row_terms, rows * sizeof(double) + LINE);
    PLACE(targets, rows * f->schedule.outputs * sizeof(double));
    PLACE(bases, rows * f->schedule.outputs * sizeof(double));
    PLACE(predictions, rows * f->schedule.outputs * sizeof(double));
    PLACE(places, features * sizeof(int32_t));
    PLACE(expanded_places, features * sizeof(int32_t));
    PLACE(plain_places, features * sizeof(int32_t));
    PLACE(tap_lanes, f->linear_slots * sizeof(int32_t));
    PLACE(kernel_table, table_entries * sizeof(kernel_entry));
    PLACE(reciprocal_table, reciprocals * sizeof(int32_t));
    PLACE(ring[VALUES], 3 * f->ring_rows * sizeof(void *));
    PLACE(ring[LEVELS], 3 * f->ring_rows * sizeof(void *));
    PLACE(ring[HITS], 3 * f->ring_rows * sizeof(void *));
    return bytes;
}

/* A part holds each sample's channels backwards. */
static int place_of(int position, int channels) { return position + channels - 1 - 2 * (position % channels); }

static void find_places(kaf_filter *f) {
    const int channels = f->schedule.channels;
    for (int i = 0; i < f->schedule.features; i++) {
        const int place = f->places[i] = place_of(f->schedule.positions ? f->schedule.positions[i] : i, channels);
        f->expanded_places[i] = place % channels * expanded_plane(f) + place / channels;
        f->plain_places[i] = i;
    }
    for (int i = 0; i < f->linear_slots; i++) f->tap_lanes[i] = i < f->linear_taps ? place_of(i, channels) : i;
}

static kaf_filter *create(kaf_filter model, const kaf_coarse_levels *coarse, int most_terms, uint64_t table_entries,
                          uint64_t reciprocals) {
    if (most_terms >= model.schedule.weight_delay) most_terms = model.schedule.weight_delay - 1;
    if (most_terms < KAF_MAX_TERMS) model.schedule.terms &= (UINT64_C(1) << most_terms) - 1;
    if (coarse && model.schedule.terms) model.coarse = *coarse;
    choose_lengths(&model);
    kaf_filter *f = zeros(place_buffers(&model, 0, table_entries, reciprocals));
    if (!f) return NULL;
    *f = model;
    place_buffers(f, (uintptr_t)f, table_entries, reciprocals);
    find_places(f);
    f->now.origin = NAN;
    if (kaf_filter_reserve(f, 1)) return f;
    free(f);
    return NULL;
}

/* Repeats a value for each channel in the order of a part's values. */
static void fill_pattern(const kaf_filter *f, double *pattern, const double *values, double otherwise) {
    const int channels = f->schedule.channels;
    for (int i = 0; i < channels; i++) pattern[i] = values ? values[channels - 1 - i] : otherwise;
    for (int done = channels; done < f->pattern; done *= 2)
        memcpy(pattern + done, pattern, (done < f->pattern - done ? done : f->pattern - done) * sizeof *pattern);
}

kaf_filter *kaf_filter_new_float(const kaf_schedule *schedule, const kaf_float_settings *settings,
                                 kaf_sample_type precision) {
    kaf_filter model = {.schedule = *schedule, .real = *settings};
    const bool moderate = !schedule->features || (settings->gamma > 1e-25 && settings->gamma < 1e25);
    const bool single = precision == KAF_SAMPLE_FLOAT32 && moderate && !is_krls(&model);
    model.arithmetic = single ? ISA_PICK(kaf_filter_float32) : ISA_PICK(kaf_filter_float64);
    for (int i = 0; i < KAF_MAX_OUTPUTS; i++)
        if (!settings->clips[i]) model.real.clips[i] = INFINITY;
    kaf_filter *f = create(model, settings->coarse, KAF_MAX_TERMS, 0, 0);
    if (!f) return NULL;
    fill_pattern(f, f->offsets, settings->offsets, 0);
    fill_pattern(f, f->parts[KERNEL_PART].scales, settings->kernel_scales, 1);
    fill_pattern(f, f->parts[LINEAR_PART].scales, settings->linear_scales, 1);
    return f;
}

kaf_filter *kaf_filter_new_core(const kaf_schedule *schedule, const kaf_core_settings *settings,
                                const kaf_core_format *format) {
    const kaf_filter model = {ISA_PICK(kaf_filter_integer), *schedule, .format = *format};
    const int entries = 1 << format->exponential_bits, reciprocals = 1 << format->reciprocal_bits;
    kaf_filter *f = create(model, format->coarse, format->correction_terms, entries + 1, reciprocals);
    if (!f) return NULL;
    for (int i = 0; i < entries; i++)
        f->kernel_table[i + 1] = (kernel_entry){format->kernel_table[i], format->norm_table[i]};
    memcpy(f->reciprocal_table, format->reciprocal_table, reciprocals * sizeof(int32_t));
    kaf_filter_configure_core(f, settings);
    return f;
}

void kaf_filter_configure_core(kaf_filter *f, const kaf_core_settings *settings) {
    const int64_t *offsets = settings->input_offsets;
    const bool same = offsets[0] == f->codes.input_offsets[0] && offsets[1] == f->codes.input_offsets[1];
    for (int i = 0; !same && i < f->pattern; i++)
        ((int64_t *)f->offsets)[i] = offsets[i % f->schedule.channels % 2] * (1 << RAW_FLAG_BITS);
    f->codes = *settings;
}

void kaf_filter_free(kaf_filter *f) {
    if (!f) return;
    free(f->memory);
    free(f->marked_memory);
    free(f);
}

kaf_outcome kaf_filter_run(kaf_filter *f, const void *x, const void *y, kaf_sample_type type, int64_t length,
                           int64_t history, void *out, kaf_sample_type out_type) {
    const filter_task task = y ? LEARN : f->schedule.levels ? DECIDE : PREDICT;
    return f->arithmetic->run(f, &(kaf_rows){x, y, out, length, history, type, out_type, task});
}

kaf_outcome kaf_filter_slot_values(kaf_filter *f, const void *x, kaf_sample_type type, int64_t length, int64_t history,
                                   double *out) {
    return f->arithmetic->run(f, &(kaf_rows){x, NULL, out, length, history, type, KAF_SAMPLE_FLOAT64, TABULATE});
}

void kaf_filter_save(kaf_filter *f, kaf_filter_state *state) {
    const filter_counters *now = &f->now;
    state->size = now->size;
    state->pointer = now->pointer;
    state->sweep = now->row % 4;
    state->guard_left = now->guard_until > now->row ? now->guard_until - now->row : 0;
    state->queued = now->queued;
    state->replacements = now->replacements;
    state->lookahead_length = lookahead_length(f);
    state->peak = now->peak;
    state->frequency = now->frequency;
    if (state->weights) f->arithmetic->save(f, state);
}

bool kaf_filter_load(kaf_filter *f, const kaf_filter_state *state) {
    if (!kaf_filter_reserve(f, state->size)) return false;
    memset(f->memory, 0, f->bytes);
    f->now = (filter_counters){
        .row = state->sweep,
        .guard_until = (int64_t)state->sweep + state->guard_left,
        .replacements = state->replacements,
        .size = state->size,
        .capacity = f->now.capacity,
        .pointer = state->pointer,
        .queued = state->queued,
        .peak = state->peak,
        .frequency = phases_of(f) ? state->frequency : 0,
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

int64_t kaf_farthest_first(const double *points, int64_t rows, int64_t features, int64_t count, int64_t *picked) {
    return (*ISA_PICK(kaf_point_picker))(points, rows, features, count, picked);
}
