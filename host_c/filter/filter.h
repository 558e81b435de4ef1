/* The inside of a filter. filter.c owns its memory, and one `filter_arithmetic` does all the computing. */
#ifndef KAF_FILTER_PRIVATE_H
#define KAF_FILTER_PRIVATE_H

#include <stdbool.h>

#include "isa.h"
#include "kaf.h"

enum {
    TILE = 4,     /* rows whose kernels are computed together, in registers */
    GROUP = 32,   /* rows whose kernels are computed before any of them is learned, at most */
    CHUNK = 256,  /* rows whose samples are converted together, at most */
    PATTERN = 16, /* rows over which the offsets and scales are written out, so that a matrix is one flat loop */
    CENTRE_EXTRAS = 2,
};

/* The arguments of kaf_filter_run. */
typedef struct {
    const void *x, *y;
    void *out;
    int64_t length, history;
    kaf_sample_type type, out_type;
} kaf_rows;

/* A `lane` is the type of features and kernel values, and a `number` that of weights, errors and steps. */
typedef struct {
    int lanes, lane_bytes, number_bytes;
    int lookahead; /* the newest updates that reach a prediction through Eq. 18, and not through the weights */
    kaf_outcome (*run)(kaf_filter *, const kaf_rows *);
    void (*save)(kaf_filter *, kaf_filter_state *);
    void (*load)(kaf_filter *, const kaf_filter_state *);
    void (*refresh)(kaf_filter *); /* recomputes what depends on both the state and the settings */
} filter_arithmetic;
ISA_DECLARE(const filter_arithmetic, kaf_filter_float32);
ISA_DECLARE(const filter_arithmetic, kaf_filter_float64);
ISA_DECLARE(const filter_arithmetic, kaf_filter_integer);

/* The arrays whose size follows the capacity share one block of memory, with the state first. A ring has
   `slots` rows, and row n of the stream is at n % slots. Bit sets give 16 bits to each vector of entries. */
enum {
    CENTRES,    /* lane: for each vector of entries, its features, its visibility mask and its 1 / norm */
    WEIGHTS,    /* number: with the updates of all but the last `depth` rows */
    SHOWN_AT,   /* int64_t: the row from which each entry is visible */
    USED,       /* bit set */
    KERNELS,    /* ring of lane arrays */
    UPDATES,    /* ring of each row's error, gain and step */
    INVERSE,    /* KRLS: the inverse of the kernel matrix */
    PROJECTION, /* KRLS: the matrix P */
    QUEUE,      /* KRLS: ring of rows that are not learned yet */
    STATE_ARRAYS,
    LEVELS = STATE_ARRAYS, /* ring of the kernels, rounded for coarse terms */
    HITS,                  /* ring of bit sets */
    EXPANDED,              /* lane: the centres in the form that float_expansion.h takes, and their own terms */
    FAR,                   /* bit set: the centres for which that form would lose accuracy */
    SCRATCH,               /* two arrays of numbers */
    ARRAYS
};

typedef struct {
    int64_t row;         /* rows learned */
    int64_t guard_until; /* the first row that may be admitted */
    int64_t next_change; /* no entry is masked or shown before this row */
    int64_t replacements;
    int size, capacity, pointer, queued; /* LMS has one entry for each feature */
    double peak;
    double origin; /* from which expanded features are measured; NaN until there is an entry */
} filter_counters;

typedef struct {
    int32_t kernel, norm;
} kernel_entry;

struct kaf_filter {
    const filter_arithmetic *arithmetic;
    kaf_schedule schedule;
    kaf_float_settings real;
    kaf_core_settings codes;
    kaf_core_format format;
    kaf_coarse_levels coarse; /* a count of 0 is exact terms */
    int depth, slots, group_rows, chunk_rows;

    filter_counters now, marked;
    char *memory, *marked_memory;
    size_t state_bytes, bytes, marked_bytes;
    void *array[ARRAYS];
    void **ring[HITS + 1]; /* the rows of KERNELS, LEVELS and HITS, three times over so that no index wraps */

    kernel_entry *kernel_table; /* starts with an extra entry of zeros, for masked entries */
    int32_t *reciprocal_table;
    double *offsets, *scales;

    /* The chunk in hand. Row i's features start at `features + first_feature + i * feature_step`. */
    void *features;
    int first_feature, feature_step;
    void *targets, *bases, *predictions;
    void *expanded_features, *row_terms;
    int chunk_length;
    bool chunk_expanded;
};

static inline bool is_linear(const kaf_filter *f) {
    return f->real.method == KAF_FILTER_LMS || f->real.method == KAF_FILTER_NLMS;
}

static inline bool is_krls(const kaf_filter *f) { return f->real.method == KAF_FILTER_KRLS; }

static inline bool is_full(const kaf_filter *f) {
    return f->schedule.max_size && f->now.size >= f->schedule.max_size;
}

/* Makes room for `entries`, and may move every array. False without memory. */
bool kaf_filter_reserve(kaf_filter *, int entries);

/* The arrays that only KRLS has. */
void kaf_krls_save(const kaf_filter *, kaf_filter_state *);
void kaf_krls_load(kaf_filter *, const kaf_filter_state *);

/* KRLS: the features and then the target of a row that waits to be learned. */
static inline double *queued_row(const kaf_filter *f, int64_t row) {
    return (double *)f->array[QUEUE] + (size_t)(row & (f->slots - 1)) * (f->schedule.features + 1);
}

#endif
