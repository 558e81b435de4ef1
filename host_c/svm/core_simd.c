/* The SVM core's inner loops. They are free of branches, so that the compiler vectorises them. */
#include "core.h"
#include "simd.h"

enum {
    EXACT_TERMS = 32, /* so many products of 25-bit codes add up exactly in a double */
    INDEX_BITS = 64 - GRADIENT_BITS,
    INDEX_MASK = (1 << INDEX_BITS) - 1,
    SCALED_BITS = 38,
    POWER_BLOCK = 256,
};

INLINE int64_t shift_left(int64_t value, int bits) { return (int64_t)((uint64_t)value << bits); }
INLINE int64_t clamp(int64_t value, int64_t low, int64_t high) { return smaller(larger(value, low), high); }

/* The rounded product of two kernel values, without a 128-bit type. */
INLINE int64_t multiply(int64_t a, int64_t b) {
    return (a * (b >> 17) + ((a * (b & 0x1FFFF) + KERNEL_ONE / 2) >> 17)) >> (KERNEL_FRACTION - 17);
}

/* Divides by 2 ** shift and adds the offset. Saturation comes before the rounding, as in the gateware. */
static void scale(int64_t *restrict values, int count, int shift, int64_t offset) {
    int left = larger(KERNEL_FRACTION + 1 - shift, 0), right = clamp(shift - KERNEL_FRACTION - 1, 0, 63);
    int64_t top = INT64_C(1) << (SCALED_BITS - 1);
    for (int s = 0; s < count; s++) {
        int64_t doubled = shift_left(clamp(values[s] >> right, -(top >> left), top >> left), left);
        values[s] = ((smaller(doubled, top - 1) + 1) >> 1) + offset;
    }
}

static void exponential(int64_t *restrict values, int count, const int64_t *restrict tables) {
    const int64_t size = 1 << TABLE_BITS, mask = size - 1;
    for (int s = 0; s < count; s++) {
        int64_t e = values[s];
        int64_t fraction = multiply(tables[e >> 2 * TABLE_BITS & mask], tables[size + (e >> TABLE_BITS & mask)]);
        fraction = multiply(fraction, tables[2 * size + (e & mask)]);
        values[s] = ((2 * fraction >> smaller(e >> 3 * TABLE_BITS, 63)) + 1) >> 1;
    }
}

/* Square and multiply, from the degree's highest bit down. */
static bool polynomial(int64_t *restrict values, int count, int degree) {
    int64_t base[POWER_BLOCK], saturated = 0;
    for (int s = 0; s < count; s++) {
        base[s] = clamp(values[s], 1 - KERNEL_ONE, KERNEL_ONE);
        saturated |= base[s] ^ values[s];
        values[s] = degree ? base[s] : KERNEL_ONE;
    }
    for (int bit = 30 - __builtin_clz(degree | 1); bit >= 0; bit--) {
        for (int s = 0; s < count; s++) values[s] = multiply(values[s], values[s]);
        if (degree >> bit & 1)
            for (int s = 0; s < count; s++) values[s] = multiply(values[s], base[s]);
    }
    return saturated;
}

static bool function(const kaf_core *core, int64_t *values, int count) {
    bool saturated = false;
    scale(values, count, core->shift, core->gaussian ? 0 : core->offset);
    if (core->gaussian)
        exponential(values, count, core->tables);
    else
        for (int s = 0; s < count; s += POWER_BLOCK)
            saturated |= polynomial(values + s, smaller(POWER_BLOCK, count - s), core->degree);
    return saturated;
}

INLINE void block_sums(const double *block, const double *query, int features, bool gaussian, int64_t *sums) {
    enum { VECTORS = KAF_CORE_BLOCK / LANES_64 };
    vi64 totals[VECTORS] = {0};
    for (int first = 0; first < features; first += EXACT_TERMS) {
        vf64 partial[VECTORS] = {0};
        for (int f = first, end = smaller(first + EXACT_TERMS, features); f < end; f++) {
            vf64 z = vsplat(query[f]);
            UNROLL for (int v = 0; v < VECTORS; v++) {
                vf64 x = vload(block + f * KAF_CORE_BLOCK + v * LANES_64);
                partial[v] = gaussian ? vfma(x - z, x - z, partial[v]) : vfma(x, z, partial[v]);
            }
        }
        UNROLL for (int v = 0; v < VECTORS; v++) totals[v] += __builtin_convertvector(partial[v], vi64);
    }
    UNROLL for (int v = 0; v < VECTORS; v++) vstore(sums + v * LANES_64, totals[v]);
}

static bool row(const kaf_core *core, const double *query, int64_t *values) {
    for (int s = 0; s < core->rows; s += KAF_CORE_BLOCK) {
        const double *block = core->samples + (size_t)s * core->features;
        int64_t last[KAF_CORE_BLOCK], *sums = s + KAF_CORE_BLOCK <= core->rows ? values + s : last;
        if (core->gaussian)
            block_sums(block, query, core->features, true, sums);
        else
            block_sums(block, query, core->features, false, sums);
        if (sums == last) memcpy(values + s, last, (core->rows - s) * sizeof *last);
    }
    return function(core, values, core->rows);
}

/* A key holds a score above an index, so that one maximum finds both, and the lowest index wins a tie. */
INLINE int64_t key(bool allowed, int64_t score, int64_t index) {
    int64_t ceiling = INT64_MIN ^ -(int64_t)allowed;
    return smaller(shift_left(score, INDEX_BITS) + (INDEX_MASK - index), ceiling);
}
INLINE int index_of(int64_t key) { return key == INT64_MIN ? -1 : INDEX_MASK - (key & INDEX_MASK); }

static core_selection sweep(const kaf_core *core, const int64_t *restrict row_i, const int64_t *restrict row_j,
                            int64_t digit, int place) {
    const int64_t *restrict position = core->position, *restrict width = core->width, rows = core->rows;
    int64_t *restrict gradient = core->gradient;
    int left = larger(place - KERNEL_FRACTION, 0), right = larger(KERNEL_FRACTION - place, 0);
    int64_t half = INT64_C(1) << right >> 1, rising = INT64_MIN, falling = INT64_MIN, lost = 0;

    /* So large a product would wrap in the shift, and hide the overflow. */
    for (int64_t s = 0; left && s < rows; s++)
        lost |= (digit * (row_i[s] - row_j[s]) + (INT64_C(1) << 50)) >> 51;

    digit <<= left;
    for (int64_t s = 0; s < rows; s++) {
        int64_t change = (int64_t)((uint64_t)digit * (row_i[s] - row_j[s]) + half) >> right;
        uint64_t exact = (uint64_t)gradient[s] - change;
        int64_t wrapped = shift_left(exact, INDEX_BITS) >> INDEX_BITS;
        lost |= exact ^ wrapped;
        gradient[s] = wrapped;
        rising = larger(rising, key(position[s] != width[s], wrapped, s));
        falling = larger(falling, key(position[s] != 0, ~wrapped, s));
    }
    return (core_selection){index_of(rising), index_of(falling), lost};
}

static int partner(const kaf_core *core, int i, const int64_t *restrict row_i) {
    const int64_t *gradient = core->gradient, *position = core->position, *diagonal = core->diagonal;
    int64_t best = INT64_MIN, rows = core->rows;
    for (int64_t s = 0; s < rows; s++) {
        int64_t gap = gradient[i] - gradient[s], curvature = larger(row_i[i] + diagonal[s] - 2 * row_i[s], 1);
        best = larger(best, key((position[s] != 0) & (gap > 0), 2 * coarse_log(gap) - coarse_log(curvature), s));
    }
    return index_of(best);
}

/* The sum has 110 bits, so each 16 bits of the coefficients get a sum of their own. */
static int64_t decision(const kaf_core *core, const int64_t *values, int64_t intercept) {
    int64_t first = KERNEL_ONE / 2, second = 0, third = 0, high = 0;
    for (int s = 0; s < core->rows; s++) {
        int64_t coefficient = core->position[s];
        first += (coefficient & 0xFFFF) * values[s];
        second += (coefficient >> 16 & 0xFFFF) * values[s];
        third += (coefficient >> 32 & 0xFFFF) * values[s];
        high += (coefficient >> 48) * values[s];
    }
    int64_t low = ((third + ((second + (first >> 16)) >> 16)) >> 1) + (intercept & 0x7FFF);
    high += (low >> 15) + (intercept >> 15);
    return shift_left(high, 15) >> 15 == high ? shift_left(high, 15) + (low & 0x7FFF) : INT64_MIN;
}

const core_loops ISA_NAME(kaf_core_loops) = {row, function, sweep, partner, decision};
