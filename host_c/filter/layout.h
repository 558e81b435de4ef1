/* Typed access to a filter's arrays, and the sums that every arithmetic shares. The including file defines the
   types `lane`, `number` and `level` (a float), the vectors `vlane`, `vlevel` and `vmask`, LANES and
   LANE_INDICES, and WEIGHT_CHANGE, which is what a step adds to the weight of a slot with some value. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"

typedef struct {
    number gain, errors[KAF_MAX_OUTPUTS], steps[KAF_MAX_OUTPUTS];
} update;

typedef uint16_t __attribute__((may_alias)) vector_bits;
typedef uint64_t __attribute__((may_alias)) bit_word;
enum { LAGS = 3 }; /* lags whose products are summed in one pass */

INLINE int smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int entry_vectors(const kaf_filter *f) { return (f->now.size + LANES - 1u) / LANES; }
INLINE int linear_vectors(const kaf_filter *f) { return f->linear_lanes / (unsigned)LANES; }
INLINE int slot_vectors(const kaf_filter *f) { return linear_vectors(f) + entry_vectors(f); }

/* Where a slot, as the public header counts them, is in a row of slots. */
INLINE int lane_of(const kaf_filter *f, int slot) {
    return slot < f->linear_slots ? f->tap_lanes[slot] : f->linear_lanes + slot - f->linear_slots;
}

/* A row of slots in WEIGHTS or SCRATCH. */
INLINE number *numbers_of(const kaf_filter *f, int array, int row) {
    return (number *)f->array[array] + (size_t)row * (f->linear_lanes + f->now.capacity);
}

INLINE vlane *centres_of(const kaf_filter *f, int vector) {
    return (vlane *)f->array[CENTRES] + (size_t)vector * (f->schedule.features + CENTRE_EXTRAS);
}
INLINE vmask *visible_of(const kaf_filter *f, int vector) {
    return (vmask *)centres_of(f, vector) + f->schedule.features;
}
#define CENTRE(f, entry, feature) centres_of(f, (entry) / LANES)[feature][(entry) % LANES]
#define VISIBLE(f, entry) (*visible_of(f, (entry) / LANES))[(entry) % LANES]

INLINE size_t ring_index(const kaf_filter *f, int64_t row) { return row & (f->ring_rows - 1); }
INLINE update *update_of(const kaf_filter *f, int64_t row) { return (update *)f->array[UPDATES] + ring_index(f, row); }

/* A ring's rows, counted from the next one to be learned: [-1] is the last row that was. */
INLINE void *const *rows_of(const kaf_filter *f, int ring) {
    return f->ring[ring] + f->ring_rows + ring_index(f, f->now.row);
}
INLINE lane *values_of(const kaf_filter *f, int r) { return rows_of(f, VALUES)[r]; }
INLINE lane *kernels_of(const kaf_filter *f, int r) { return values_of(f, r) + f->linear_lanes; }

INLINE bool get_bit(const vector_bits *bits, unsigned entry) { return bits[entry / LANES] >> entry % LANES & 1; }
INLINE void set_bit(vector_bits *bits, unsigned entry, bool value) {
    bits[entry / LANES] = (bits[entry / LANES] & ~(1 << entry % LANES)) | value << entry % LANES;
}

/* Row i of the chunk as a part sees it. The next row starts `channels` values earlier. */
INLINE lane *part_row(const kaf_filter *f, int part, int i) {
    return (lane *)f->parts[part].values + (ptrdiff_t)(TILE + f->chunk_length - 1 - i) * f->schedule.channels;
}

/* Feature n of row i is features_of(f, i)[f->places[n]]. */
INLINE const lane *features_of(const kaf_filter *f, int i) { return part_row(f, KERNEL_PART, i); }

/* Fills the linear slots of `count` rows of the ring, from row `first` of the chunk. */
INLINE void copy_taps(kaf_filter *f, int first, int count, lane bias) {
    if (!f->linear_slots) return;
    void *const *values = rows_of(f, VALUES);
    const int last = linear_vectors(f) - 1, step = f->linear_taps ? f->schedule.channels : 0;
    const vmask from_bias = LANE_INDICES + (last * LANES - f->linear_taps), is_tap = from_bias < 0;
    const vmask constant = (vmask)vsplat(f->schedule.bias ? bias : 0) & (from_bias == 0);
    const lane *x = step ? part_row(f, LINEAR_PART, first) : f->parts[LINEAR_PART].values;
    for (int r = 0; r < count; r++, x -= step) {
        vlane *to = values[r];
        _Pragma("GCC unroll 4") for (int v = 0; v < last; v++) to[v] = vload(x + v * LANES);
        to[last] = (vlane)(((vmask)vload(x + last * LANES) & is_tap) | constant);
    }
}

INLINE bool has_phase_loop(const kaf_filter *f, const kaf_rows *rows) { return phases_of(f) && rows->task != TABULATE; }

/* Whether any row can still change the dictionary. */
INLINE bool is_open(const kaf_filter *f) { return !f->schedule.closed && (f->schedule.replace || !is_full(f)); }

/* Rounds `count` rows of kernels to the nearest coarse level. `one` is a kernel of 1, and `step` a level of 1. */
INLINE void round_to_levels(kaf_filter *f, int first, int count, level one, level step) {
    void *const *kernels = rows_of(f, VALUES) + first, *const *rounded = rows_of(f, LEVELS) + first;
    vlevel thresholds[KAF_MAX_COARSE_LEVELS], rises[KAF_MAX_COARSE_LEVELS];
    for (int n = 1; n < KAF_MAX_COARSE_LEVELS; n++) {
        const int32_t below = f->coarse.levels[n - 1], above = n < f->coarse.count ? f->coarse.levels[n] : below;
        thresholds[n] = vsplat((below + above) * (one / (2 << f->coarse.fraction)));
        rises[n] = vsplat((above - below) * step);
    }
    for (int r = 0, vectors = slot_vectors(f); r < count; r++)
        for (int v = linear_vectors(f); v < vectors; v++) {
            const vlevel kernel = __builtin_convertvector(((vlane *)kernels[r])[v], vlevel);
            vlevel nearest = {0};
            UNROLL for (int n = 1; n < KAF_MAX_COARSE_LEVELS; n++)
                nearest += (vlevel)((kernel >= thresholds[n]) & (vmask)rises[n]);
            ((vlevel *)rounded[r])[v] = nearest;
        }
}

/* sums[l * GROUP + r] is the dot product of rows[r] and rows[r - lag - l], for l below `lags` and r below TILE,
   over that many vectors from the `first`. */
INLINE void lagged_products(void *const *rows, int first, int vectors, int lag, const int lags, level *sums) {
    const vlevel *newer[TILE], *older[TILE + LAGS - 1];
    vlevel sum[LAGS][TILE];
    UNROLL for (int r = 0; r < TILE; r++) newer[r] = (vlevel *)rows[r] + first;
    UNROLL for (int i = 0; i < TILE + lags - 1; i++) older[i] = (vlevel *)rows[i - lag - (lags - 1)] + first;
    UNROLL for (int r = 0; r < TILE; r++)
        UNROLL for (int l = 0; l < lags; l++) sum[l][r] = newer[r][0] * older[r + lags - 1 - l][0];
    for (int v = 1; v < vectors; v++)
        UNROLL for (int r = 0; r < TILE; r++)
            UNROLL for (int l = 0; l < lags; l++)
                sum[l][r] = vfma(newer[r][v], older[r + lags - 1 - l][v], sum[l][r]);
    UNROLL for (int l = 0; l < lags; l++) vsum4(sums + l * GROUP, sum[l]);
}

/* How many rows back the oldest correction term reaches. */
INLINE int reach_of(const kaf_filter *f) { return f->schedule.terms ? 64 - __builtin_clzll(f->schedule.terms) : 0; }

/* products[i][r] is the product in row r's correction term for the row i + 1 back, or 0 if that term is off.
   It covers vectors `first` to `end` of the slots. */
static void term_products(const kaf_filter *f, int count, int first, int end, level (*products)[GROUP]) {
    void *const *rows = rows_of(f, f->coarse.count ? LEVELS : VALUES);
    const uint64_t terms = f->schedule.terms;
    const int reach = reach_of(f);
    for (int i = 0; i < reach; i += LAGS)
        for (int r = 0; terms >> i & ((1 << LAGS) - 1) && r < count; r += TILE)
            lagged_products(rows + r, first, end - first, i + 1, LAGS, &products[i][r]);
    for (int i = 0; i < reach; i++)
        if (!(terms >> i & 1)) memset(products[i], 0, sizeof *products);
}

/* An output's weights as a row sees them under a weight delay, in that output's row of SCRATCH. */
static number *delayed_weights(const kaf_filter *f, int output, int delay) {
    const int lanes = slot_vectors(f) * LANES;
    number *weights = memcpy(numbers_of(f, SCRATCH, output), numbers_of(f, WEIGHTS, output), lanes * sizeof(number));
    for (int r = -f->depth; r <= -delay && !is_krls(f); r++) {
        const lane *values = values_of(f, r);
        const number step = update_of(f, f->now.row + r)->steps[output];
        for (int j = 0; j < lanes; j++) weights[j] += WEIGHT_CHANGE(f, step, values[j]);
    }
    return weights;
}

/* Sample i of an array of the rows. With a constant type, a loop over this is vectorised. */
INLINE double sample_at(const void *samples, kaf_sample_type type, int64_t i) {
    return type == KAF_SAMPLE_FLOAT32   ? ((const float *)samples)[i]
           : type == KAF_SAMPLE_FLOAT64 ? ((const double *)samples)[i]
                                        : ((const int16_t *)samples)[i];
}

/* Where the first channel of a row's newest sample is in x. */
INLINE int64_t newest_of(const kaf_filter *f, const kaf_rows *rows, int64_t row) {
    return (rows->history + row) * f->schedule.channels;
}
