/* The filter core's arithmetic, bit for bit. Products of coarse levels are small integers, which float32 holds
   exactly and multiplies faster. */
#include "simd.h"

typedef int32_t lane;
typedef int64_t number, saved;
typedef float level;
typedef vi32 vlane, vmask;
typedef vf32 vlevel;
enum { LANES = LANES_32 };
#define LANE_INDICES vlanes_i32()
#define WEIGHT_CHANGE(f, step, value) \
    ((f)->format.word_bits ? word_product(&(f)->format, step, value) : (step) * (value))
#define BIAS(f) (1 << ((f)->format.tap_fraction - 1))
#define LEARN_SPAN(f) learn_span

/* Dropping `shift` low bits, half up. A shift below zero is an exact shift to the left. */
typedef struct {
    int up, down;
    int64_t half;
} rounding;

INLINE rounding rounding_by(int shift) {
    return shift > 0 ? (rounding){0, shift, INT64_C(1) << (shift - 1)} : (rounding){-shift, 0, 0};
}

INLINE int64_t rounded(int64_t value, rounding by) {
    return ((int64_t)((uint64_t)value << by.up) + by.half) >> by.down;
}

/* The largest signed value of that many bits. */
INLINE int64_t top_of(int bits) { return (INT64_C(1) << (bits - 1)) - 1; }

INLINE int64_t saturated(int64_t value, int bits) {
    const int64_t top = top_of(bits), below = value < top ? value : top;
    return below > ~top ? below : ~top;
}

/* The same for unsigned bits. */
INLINE int64_t capped(int64_t value, int bits) { return value < top_of(bits + 1) ? value : top_of(bits + 1); }

#include "filter.h"
INLINE int64_t word_product(const kaf_core_format *, int64_t, int64_t);

#include "layout.h"
#include "dictionary.h"
#include "integer_samples.h"
#include "integer_paper.h"
#include "integer_kernels.h"
#include "integer_terms.h"
#include "integer_learning.h"
#include "run.h"
#include "state.h"

const filter_arithmetic ISA_NAME(kaf_filter_integer) = {LANES, 4, 8, 0, run, save, load, refresh};
