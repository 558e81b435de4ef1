/* The inside of a filter. filter.c owns its memory, and one `filter_arithmetic` does all the computing. */
#ifndef KAF_FILTER_PRIVATE_H
#define KAF_FILTER_PRIVATE_H

#include <stdbool.h>

#include "isa.h"
#include "kaf.h"

enum {
    TILE = 4,      /* rows whose kernels are computed together, in registers */
    GROUP = 32,    /* rows whose kernels are computed before any of them is learned, at most */
    CHUNK = 256,   /* rows whose samples are converted together, at most */
    PATTERN = 128, /* values over which the channels' offsets and scales repeat, at least, for one flat loop */
    CENTRE_EXTRAS = 2,
    RAW_FLAG_BITS = 2, /* a core's raw sample has its flags below it */
};

typedef enum { LEARN, DECIDE, PREDICT, TABULATE } filter_task; /* the last writes out the slots' values */

/* The arguments of kaf_filter_run. */
typedef struct {
    const void *x, *y;
    void *out;
    int64_t length, history;
    kaf_sample_type type, out_type;
    filter_task task;
} kaf_rows;

/* A `lane` is the type of features and slots' values, and a `number` that of weights, errors and steps. */
typedef struct {
    int lanes, lane_bytes, number_bytes;
    int lookahead; /* the newest updates that reach a prediction through Eq. 18, and not through the weights */
    kaf_outcome (*run)(kaf_filter *, const kaf_rows *);
    void (*save)(kaf_filter *, kaf_filter_state *);
    void (*load)(kaf_filter *, const kaf_filter_state *);
    void (*refresh)(kaf_filter *); /* recomputes what follows from the state */
} filter_arithmetic;
ISA_DECLARE(const filter_arithmetic, kaf_filter_float32);
ISA_DECLARE(const filter_arithmetic, kaf_filter_float64);
ISA_DECLARE(const filter_arithmetic, kaf_filter_integer);

typedef __typeof__(&kaf_farthest_first) point_picker;
ISA_DECLARE(const point_picker, kaf_point_picker);

/* The arrays whose size follows the capacity share one block of memory, with the state first. Row n of the stream
   is at n % ring_rows in a ring. Bit sets give 16 bits to each vector of entries. A row of slots has the linear
   taps and the bias, then zeros to the end of their vector, and the entries from `linear_lanes` on. */
enum {
    CENTRES,    /* lane: for each vector of entries, its features, its visibility mask and its 1 / norm */
    WEIGHTS,    /* number: a row of slots for each output, with the updates of all but the last `depth` rows */
    SHOWN_AT,   /* int64_t: the row from which each entry is visible */
    USED,       /* bit set */
    VALUES,     /* lane: ring of rows of slots */
    UPDATES,    /* ring of each row's gain, errors and steps */
    PHASES,     /* as they are saved: from the chunk's oldest sample on */
    INVERSE,    /* KRLS: the inverse of the kernel matrix */
    PROJECTION, /* KRLS: the matrix P, or KRLS-T's covariance */
    GRAM,       /* KRLS-T: the kernel matrix */
    MEANS,      /* KRLS-T: each output's mean at each centre */
    QUEUE,      /* KRLS: ring of rows that are not learned yet */
    STATE_ARRAYS,
    LEVELS = STATE_ARRAYS, /* ring of rows of slots, with the kernels rounded for coarse terms */
    HITS,                  /* ring of bit sets */
    EXPANDED,              /* lane: the centres in the form that float_expansion.h takes, and their own terms */
    FAR,                   /* bit set: the centres for which that form would lose accuracy */
    SCRATCH,               /* number: three rows of slots */
    ARRAYS
};

typedef struct {
    int64_t row;         /* rows learned */
    int64_t guard_until; /* the first row that may be admitted */
    int64_t next_change; /* no entry is masked or shown before this row */
    int64_t replacements;
    int size, capacity, pointer, queued;
    double peak, frequency;
    double origin; /* from which expanded features are measured; NaN until there is an entry */
} filter_counters;

typedef struct {
    int32_t kernel, norm;
} kernel_entry;

/* The chunk's samples as one part of the filter sees them. They are converted once and wholly backwards, so that a
   row's values lie together, with the newest sample's last channel first. */
enum { KERNEL_PART, LINEAR_PART, PARTS };
typedef struct {
    void *values;
    double *scales; /* `pattern` of them, in the order of the values */
    int32_t *flags; /* a core's: what is wrong with each value */
    int ages;       /* in a row; 0 if nothing is converted */
    bool differences;
} filter_part;

struct kaf_filter {
    const filter_arithmetic *arithmetic;
    kaf_schedule schedule;
    kaf_float_settings real;
    kaf_core_settings codes;
    kaf_core_format format;
    kaf_coarse_levels coarse; /* a count of 0 is exact terms */
    int linear_taps, linear_slots, linear_lanes;
    int depth, ring_rows, group_rows, chunk_rows, pattern;

    filter_counters now, marked;
    char *memory, *marked_memory;
    size_t state_bytes, bytes, marked_bytes;
    void *array[ARRAYS];
    void **ring[HITS + 1]; /* the rows of VALUES, LEVELS and HITS, three times over so that no index wraps */

    kernel_entry *kernel_table; /* starts with an extra entry of zeros, for masked entries */
    int32_t *reciprocal_table;
    void *offsets; /* double, like a part's scales; a core's are raw samples, in the order of the channels */
    /* Where each feature is: in a row of the kernel's part, in one of `expanded_features`, and in a plain array. */
    int32_t *places, *expanded_places, *plain_places;
    int32_t *tap_lanes; /* where each linear slot is in a row of slots */

    /* The chunk in hand. The targets, their bases and the predictions are rows by outputs. */
    filter_part parts[PARTS];
    void *targets, *bases, *predictions;
    void *raws;      /* the samples after the phase loop, or as a core's integers: 8 bytes each */
    uint8_t *faults; /* a core's: what is wrong with each row */
    int64_t saturated, unfit; /* in this run */
    void *expanded_features, *row_terms;
    int chunk_length;
    bool chunk_expanded, deciding;
};

static inline bool is_krls(const kaf_filter *f) { return f->real.method >= KAF_FILTER_KRLS; }
static inline bool is_tracker(const kaf_filter *f) { return f->real.method == KAF_FILTER_KRLS_T; }

static inline bool is_full(const kaf_filter *f) {
    return f->schedule.max_size && f->now.size >= f->schedule.max_size;
}

static inline int slots_of(const kaf_filter *f) { return f->linear_slots + f->now.size; }

/* How many phases a state has, which is 0 with no phase loop. */
static inline int phases_of(const kaf_filter *f) {
    return f->schedule.levels && f->schedule.outputs == 2 ? f->schedule.taps - 1 + KAF_PHASE_DELAY : 0;
}

/* The rows whose updates the state's weights have, and those of the filter have not. */
static inline int lagging_rows(const kaf_filter *f) { return f->depth - f->schedule.weight_delay + 1; }

/* The origin, the lagging rows' steps, their values, and the filter's own weights. */
static inline int64_t lookahead_length(const kaf_filter *f) {
    const int64_t outputs = f->schedule.outputs, slots = slots_of(f);
    return !f->arithmetic->lookahead || is_krls(f) ? 0 : 1 + outputs * slots + lagging_rows(f) * (outputs + slots);
}

/* Values from one channel's expanded features to the next's. */
static inline int expanded_plane(const kaf_filter *f) { return f->chunk_rows + f->schedule.taps + 16; }

/* Makes room for `entries`, and may move every array. False without memory. */
bool kaf_filter_reserve(kaf_filter *, int entries);

/* The arrays that only KRLS has. */
void kaf_krls_save(const kaf_filter *, kaf_filter_state *);
void kaf_krls_load(kaf_filter *, const kaf_filter_state *);

/* KRLS: the features and then the targets of a row that waits to be learned. */
static inline double *queued_row(const kaf_filter *f, int64_t row) {
    const size_t width = f->schedule.features + f->schedule.outputs;
    return (double *)f->array[QUEUE] + (size_t)(row & (f->ring_rows - 1)) * width;
}

static inline double *matrix_row(const kaf_filter *f, int matrix, int row) {
    return (double *)f->array[matrix] + (size_t)row * f->now.capacity;
}

#endif
