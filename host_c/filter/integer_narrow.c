/* The host's part in bringing samples to a core. */
#include <float.h>
#include <math.h>

#include "kaf.h"

void kaf_narrow(const double *values, const double *less, int64_t less_step, const double *factors, int64_t rows,
                int64_t width, float *out) {
    for (int64_t column = 0; column < width; column++)
        for (int64_t row = 0; row < rows; row++) {
            const double value = values[row * width + column], other = less[row * less_step + column];
            const double wide = (value - other) * factors[column];
            const _Bool too_large = fabs(wide) > FLT_MAX && isfinite(value) && isfinite(other);
            out[row * width + column] = too_large ? copysign(FLT_MAX, wide) : wide;
        }
}
