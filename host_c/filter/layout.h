/* Typed access to a filter's arrays, and the sums that every arithmetic shares. The including file defines the
   types `lane`, `number` and `level` (a float), the vectors `vlane`, `vlevel` and `vmask`, and LANES. */
#include <math.h>
#include <string.h>

#include "filter.h"

typedef struct {
    number error, gain, step;
} update;

typedef uint16_t __attribute__((may_alias)) vector_bits;
typedef uint64_t __attribute__((may_alias)) bit_word;
enum { LAGS = 3 }; /* lags whose products are summed in one pass */

INLINE int smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int vectors_of(const kaf_filter *f) { return (f->now.size + LANES - 1u) / LANES; }
INLINE int centre_features(const kaf_filter *f) { return is_linear(f) ? 0 : f->schedule.features; }

INLINE vlane *centres_of(const kaf_filter *f, int vector) {
    return (vlane *)f->array[CENTRES] + (size_t)vector * (centre_features(f) + CENTRE_EXTRAS);
}
INLINE vmask *visible_of(const kaf_filter *f, int vector) {
    return (vmask *)centres_of(f, vector) + centre_features(f);
}
#define CENTRE(f, entry, feature) centres_of(f, (entry) / LANES)[feature][(entry) % LANES]
#define VISIBLE(f, entry) (*visible_of(f, (entry) / LANES))[(entry) % LANES]

INLINE size_t slot_of(const kaf_filter *f, int64_t row) { return row & (f->slots - 1); }
INLINE void *ring_row(const kaf_filter *f, int array, int64_t row) {
    return (lane *)f->array[array] + slot_of(f, row) * f->now.capacity;
}
INLINE lane *kernels_of(const kaf_filter *f, int64_t row) { return ring_row(f, KERNELS, row); }
INLINE update *update_of(const kaf_filter *f, int64_t row) { return (update *)f->array[UPDATES] + slot_of(f, row); }
INLINE vector_bits *hits_of(const kaf_filter *f, int64_t row) {
    return (vector_bits *)((char *)f->array[HITS] + (size_t)(row & (GROUP - 1)) * f->now.capacity);
}

INLINE bool get_bit(const vector_bits *bits, unsigned entry) { return bits[entry / LANES] >> entry % LANES & 1; }
INLINE void set_bit(vector_bits *bits, unsigned entry, bool value) {
    bits[entry / LANES] = (bits[entry / LANES] & ~(1 << entry % LANES)) | value << entry % LANES;
}

/* The features of row i of the chunk. */
INLINE const lane *features_of(const kaf_filter *f, int i) {
    return (lane *)f->features + f->first_feature + (ptrdiff_t)i * f->feature_step;
}

/* Whether any row can still change the dictionary. */
INLINE bool is_open(const kaf_filter *f) { return !is_linear(f) && (f->schedule.replace || !is_full(f)); }

/* Rounds a row's kernels to the nearest coarse level. `one` is a kernel of 1, and `step` a level of 1. */
INLINE void round_to_levels(kaf_filter *f, int64_t row, int count, level one, level step) {
    const int32_t *levels = f->coarse.levels;
    const level half = one / (2 << f->coarse.fraction);
    for (int v = 0, vectors = vectors_of(f); v < vectors; v++)
        for (int r = 0; r < count; r += TILE) {
            vlevel kernel[TILE], nearest[TILE];
            UNROLL for (int i = 0; i < TILE; i++) {
                kernel[i] = __builtin_convertvector(((vlane *)kernels_of(f, row + r + i))[v], vlevel);
                nearest[i] = vsplat(levels[0] * step);
            }
            for (int n = 1; n < f->coarse.count; n++) {
                const level threshold = (levels[n - 1] + levels[n]) * half;
                UNROLL for (int i = 0; i < TILE; i++)
                    nearest[i] = vselect(kernel[i] >= threshold, vsplat(levels[n] * step), nearest[i]);
            }
            UNROLL for (int i = 0; i < TILE; i++) ((vlevel *)ring_row(f, LEVELS, row + r + i))[v] = nearest[i];
        }
}

/* sums[l][r] is the dot product of a ring's rows `row + r` and `row + r - lag - l`, for r below TILE. */
INLINE void lagged_products(const kaf_filter *f, int array, int64_t row, int lag, const int lags, level *sums) {
    const vlevel *newer[TILE], *older[TILE + LAGS - 1];
    vlevel sum[LAGS][TILE] = {0};
    UNROLL for (int r = 0; r < TILE; r++) newer[r] = ring_row(f, array, row + r);
    UNROLL for (int i = 0; i < TILE + lags - 1; i++) older[i] = ring_row(f, array, row - lag - (lags - 1) + i);
    for (int v = 0, vectors = vectors_of(f); v < vectors; v++)
        UNROLL for (int r = 0; r < TILE; r++)
            UNROLL for (int l = 0; l < lags; l++)
                sum[l][r] = vfma(newer[r][v], older[r + lags - 1 - l][v], sum[l][r]);
    UNROLL for (int l = 0; l < lags; l++) vsum4(sums + l * GROUP, sum[l]);
}

/* products[i][r] is the product in row r's correction term for the row i + 1 back. */
static void term_products(const kaf_filter *f, int count, level (*products)[GROUP]) {
    const int array = f->coarse.count ? LEVELS : KERNELS;
    for (uint64_t terms = f->schedule.terms; terms;) {
        const int first = __builtin_ctzll(terms);
        for (int r = 0; r < count; r += TILE) lagged_products(f, array, f->now.row + r, first + 1, LAGS, &products[first][r]);
        terms &= ~(((UINT64_C(1) << LAGS) - 1) << first);
    }
}

/* The weights with every update that the next row should see. Those of the lookahead are added in a copy. */
static const number *settled_weights(const kaf_filter *f) {
    if (is_krls(f)) return f->array[WEIGHTS];
    const int entries = vectors_of(f) * LANES;
    number *weights = memcpy(f->array[SCRATCH], f->array[WEIGHTS], entries * sizeof(number));
    for (int64_t row = f->now.row - f->depth; row <= f->now.row - f->schedule.weight_delay; row++) {
        const lane *kernels = kernels_of(f, row);
        const number step = update_of(f, row)->step;
        for (int j = 0; j < entries; j++) weights[j] += step * kernels[j];
    }
    return weights;
}

/* Sample i of an array of the rows. With a constant type, a loop over this is vectorised. */
INLINE double sample_at(const void *samples, kaf_sample_type type, int64_t i) {
    return type == KAF_SAMPLE_FLOAT32   ? ((const float *)samples)[i]
           : type == KAF_SAMPLE_FLOAT64 ? ((const double *)samples)[i]
                                        : ((const int16_t *)samples)[i];
}

/* Where a row's newest sample is in x. */
INLINE int64_t newest_of(const kaf_filter *f, const kaf_rows *rows, int64_t row) {
    return rows->history < 0 ? row * f->schedule.features : rows->history + row;
}
