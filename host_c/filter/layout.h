/* Typed access to a filter's arrays, and the sums that every arithmetic shares. The including file defines the
   types `lane`, `number` and `level` (a float), the vectors `vlane`, `vlevel` and `vmask`, and LANES. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "filter.h"

typedef struct {
    number error, gain, step;
} update;

typedef uint16_t __attribute__((may_alias)) vector_bits;
typedef uint64_t __attribute__((may_alias)) bit_word;
enum {
    LAGS = 3, /* lags whose products are summed in one pass */
    MAX_TERMS = 64,
};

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
INLINE update *update_of(const kaf_filter *f, int64_t row) { return (update *)f->array[UPDATES] + slot_of(f, row); }

/* A ring's rows, counted from the next one to be learned: [-1] is the last row that was. */
INLINE void *const *rows_of(const kaf_filter *f, int ring) { return f->ring[ring] + f->slots + slot_of(f, f->now.row); }
INLINE lane *kernels_of(const kaf_filter *f, int r) { return rows_of(f, KERNELS)[r]; }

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

/* Rounds `count` rows of kernels to the nearest coarse level. `one` is a kernel of 1, and `step` a level of 1. */
INLINE void round_to_levels(kaf_filter *f, int first, int count, level one, level step) {
    void *const *kernels = rows_of(f, KERNELS) + first, *const *rounded = rows_of(f, LEVELS) + first;
    vlevel thresholds[KAF_MAX_COARSE_LEVELS], rises[KAF_MAX_COARSE_LEVELS];
    for (int n = 1; n < KAF_MAX_COARSE_LEVELS; n++) {
        const int32_t below = f->coarse.levels[n - 1], above = n < f->coarse.count ? f->coarse.levels[n] : below;
        thresholds[n] = vsplat((below + above) * (one / (2 << f->coarse.fraction)));
        rises[n] = vsplat((above - below) * step);
    }
    for (int r = 0, vectors = vectors_of(f); r < count; r++)
        for (int v = 0; v < vectors; v++) {
            const vlevel kernel = __builtin_convertvector(((vlane *)kernels[r])[v], vlevel);
            vlevel nearest = {0};
            UNROLL for (int n = 1; n < KAF_MAX_COARSE_LEVELS; n++)
                nearest += (vlevel)((kernel >= thresholds[n]) & (vmask)rises[n]);
            ((vlevel *)rounded[r])[v] = nearest;
        }
}

/* sums[l * GROUP + r] is the dot product of rows[r] and rows[r - lag - l], for l below `lags` and r below TILE. */
INLINE void lagged_products(void *const *rows, int vectors, int lag, const int lags, level *sums) {
    const vlevel *newer[TILE], *older[TILE + LAGS - 1];
    vlevel sum[LAGS][TILE];
    UNROLL for (int r = 0; r < TILE; r++) newer[r] = rows[r];
    UNROLL for (int i = 0; i < TILE + lags - 1; i++) older[i] = rows[i - lag - (lags - 1)];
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

/* products[i][r] is the product in row r's correction term for the row i + 1 back, or 0 if that term is off. */
static void term_products(const kaf_filter *f, int count, level (*products)[GROUP]) {
    void *const *rows = rows_of(f, f->coarse.count ? LEVELS : KERNELS);
    const uint64_t terms = f->schedule.terms;
    const int vectors = vectors_of(f), reach = reach_of(f);
    for (int i = 0; i < reach; i += LAGS)
        for (int r = 0; terms >> i & ((1 << LAGS) - 1) && r < count; r += TILE)
            lagged_products(rows + r, vectors, i + 1, LAGS, &products[i][r]);
    for (int i = 0; i < reach; i++)
        if (!(terms >> i & 1)) memset(products[i], 0, sizeof *products);
}

/* The weights with every update that the next row should see. Those of the lookahead are added in a copy. */
static const number *settled_weights(const kaf_filter *f) {
    if (is_krls(f)) return f->array[WEIGHTS];
    const int entries = vectors_of(f) * LANES;
    number *weights = memcpy(f->array[SCRATCH], f->array[WEIGHTS], entries * sizeof(number));
    for (int r = -f->depth; r <= -f->schedule.weight_delay; r++) {
        const lane *kernels = kernels_of(f, r);
        const number step = update_of(f, f->now.row + r)->step;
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
