/* The filters in float64. */
#include <float.h>

#include "simd.h"

typedef double lane, number, level;
typedef double saved;
typedef int64_t lane_mask;
typedef vf64 vlane, vlevel;
typedef vi64 vmask;
enum { LANES = LANES_64, NEAR = 256 };
#define LARGEST DBL_MAX
#define SMALLEST DBL_MIN
#define magnitude __builtin_fabs
#define LANE_INDICES vlanes_i64()
#define WEIGHT_CHANGE(f, step, value) ((step) * (value))
#define BIAS(f) (f)->real.bias
#define LEARN_SPAN(f) (is_krls(f) ? learn_krls_span : learn_span)

#include "layout.h"
#include "dictionary.h"
#include "float_carrier.h"
#include "float_samples.h"
#include "float_expansion.h"
#include "float_kernels.h"
#include "float_learning.h"
#include "krls_matrices.h"
#include "krls_tracker.h"
#include "krls.h"
#include "run.h"
#include "state.h"

const filter_arithmetic ISA_NAME(kaf_filter_float64) = {LANES, 8, 8, LOOKAHEAD, run, save, load, refresh};
