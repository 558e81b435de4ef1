/* The origin that suits some samples, and linear functions about it. */
#include <math.h>
#include <string.h>

#include "kernel.h"
#include "simd.h"

/* Up to this gamma |x|^2, the product form of the Gaussian's exponent is good to about 1e-12. */
static const double PRODUCT_FORM_LIMIT = 4096;

/* (x - centre) . z, or |x - centre|^2 if z is NULL */
INLINE double centred_dot(const svm_space *space, const double *x, const double *z) {
    const double *centre = space->centre;
    double sum = 0;
    size_t k = 0;
    if (space->features >= LANES_64) {
        vf64 sums = {0};
        for (; k + LANES_64 <= space->features; k += LANES_64) {
            vf64 offset = vload(x + k) - vload(centre + k);
            sums = vfma(offset, z ? vload(z + k) : offset, sums);
        }
        sum = vsum(sums);
    }
    for (size_t left = 0; left < LANES_64 && k < space->features; left++, k++)
        sum += (x[k] - centre[k]) * (z ? z[k] : x[k] - centre[k]);
    return sum;
}

static void combine(const svm_space *space, svm_samples samples, const double *coef, double *restrict weights) {
    memset(weights, 0, space->features * sizeof *weights);
    for (size_t s = 0; s < samples.count; s++) {
        const double *x = svm_sample(space, samples, s);
        for (size_t k = 0; k < space->features; k++) weights[k] += coef[s] * (x[k] - space->centre[k]);
    }
}

__attribute__((nonnull)) static void project(const svm_space *space, svm_samples samples, const double *weights,
                                             double *restrict products) {
    for (size_t s = 0; s < samples.count; s++) products[s] = centred_dot(space, svm_sample(space, samples, s), weights);
}

static void survey(svm_space *space, svm_samples samples, double *diagonal) {
    kaf_svm_kernel kernel = space->kernel;
    double *restrict centre = memset(space->centre, 0, space->features * sizeof *centre);
    if (kernel.kind == KAF_SVM_LINEAR || kernel.kind == KAF_SVM_RBF)
        for (size_t s = 0; s < samples.count; s++) {
            const double *x = svm_sample(space, samples, s), share = 1.0 / samples.count;
            for (size_t k = 0; k < space->features; k++) centre[k] += share * x[k];
        }
    space->by_difference = false;
    for (size_t s = 0; s < samples.count; s++) {
        const double *x = svm_sample(space, samples, s);
        double norm = kernel.kind == KAF_SVM_PRECOMPUTED ? x[samples.rows[s]] : centred_dot(space, x, NULL);
        if (kernel.kind == KAF_SVM_RBF && !(kernel.gamma * norm <= PRODUCT_FORM_LIMIT)) space->by_difference = true;
        double inner = kernel.gamma * norm + kernel.coef0;
        if (diagonal)
            diagonal[s] = kernel.kind == KAF_SVM_RBF       ? 1
                          : kernel.kind == KAF_SVM_POLY    ? __builtin_powi(inner, kernel.degree)
                          : kernel.kind == KAF_SVM_SIGMOID ? tanh(inner)
                                                           : norm;
    }
}

svm_space_code ISA_NAME(svm_spaces) = {survey, combine, project};
