/* The filters in float32. */
#include <float.h>

#include "simd.h"

typedef float lane, number, level;
typedef double saved;
typedef int32_t lane_mask;
typedef vf32 vlane, vlevel;
typedef vi32 vmask;
enum { LANES = LANES_32, NEAR = 16 };
#define LARGEST FLT_MAX
#define SMALLEST FLT_MIN
#define magnitude __builtin_fabsf
#define LANE_INDICES vlanes_i32()
#define WEIGHT_CHANGE(f, step, value) ((step) * (value))
#define BIAS(f) (f)->real.bias
#define LEARN_SPAN(f) learn_span

#include "layout.h"
#include "dictionary.h"
#include "float_carrier.h"
#include "float_samples.h"
#include "float_expansion.h"
#include "float_kernels.h"
#include "float_learning.h"
#include "run.h"
#include "state.h"

const filter_arithmetic ISA_NAME(kaf_filter_float32) = {LANES, 4, 4, LOOKAHEAD, run, save, load, refresh};
