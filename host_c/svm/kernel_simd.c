#include <math.h>
#include <string.h>

#include "kernel.h"
#include "simd.h"

/* A tile of products that fills the registers: WIDE vectors of samples by DEEP support vectors. */
enum { WIDE = KAF_VECTOR_BYTES == 64 ? 4 : 2, DEEP = 6 };

/* Up to this gamma |x|^2, the product form of the Gaussian's exponent is good to about 1e-12. */
static const double PRODUCT_FORM_LIMIT = 4096;

INLINE bool starts_with_norm(const svm_space *space) {
    return space->kernel.kind == KAF_SVM_RBF && !space->by_difference;
}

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

static void pack_vectors(const svm_space *space, svm_samples samples, double *restrict vectors) {
    for (size_t s = 0; s < samples.count; s++, vectors += space->features + 1) {
        const double *x = svm_sample(space, samples, s);
        for (size_t k = 0; k < space->features; k++) vectors[k] = x[k] - space->centre[k];
        vectors[space->features] = starts_with_norm(space) ? -0.5 * centred_dot(space, x, NULL) : 0;
    }
}

static void pack_panels(const svm_space *space, svm_samples samples, double *restrict panels) {
    size_t features = space->features;
    for (size_t first = 0; first < samples.count; first += LANES_64) {
        double *column = panels + first / PANEL * PANEL * (features + 1) + first % PANEL;
        const double *x[LANES_64];
        UNROLL for (size_t lane = 0; lane < LANES_64; lane++)
            x[lane] = svm_sample(space, samples, MIN(first + lane, samples.count - 1));
        vf64 norm = {0};
        for (size_t k = 0; k < features; k++) {
            vf64 offset = {0};
            UNROLL for (size_t lane = 0; lane < LANES_64; lane++) offset[lane] = x[lane][k];
            offset -= space->centre[k];
            vstore(column + k * PANEL, offset);
            norm = vfma(offset, offset, norm);
        }
        if (!starts_with_norm(space)) norm = (vf64){0};
        vstore(column + features * PANEL, -0.5 * norm);
    }
}

/* x.z, or for the Gaussian -|x - z|^2 / 2. A value's rounding is the same in a tile of any shape. */
INLINE void tile(size_t features, const double *column, const double *vectors, double *out, size_t stride,
                 int wide, int deep, bool by_difference) {
    vf64 sums[DEEP][WIDE];
    UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++)
        sums[v][w] = vload(column + features * PANEL + w * LANES_64) + vectors[v * (features + 1) + features];
    for (size_t k = 0; k < features; k++)
        UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++) {
            vf64 x = vload(column + k * PANEL + w * LANES_64), z = vsplat(vectors[v * (features + 1) + k]);
            sums[v][w] = by_difference ? vfma(x - z, x - z, sums[v][w]) : vfma(x, z, sums[v][w]);
        }
    UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++)
        vstore(out + v * stride + w * LANES_64, sums[v][w] * (by_difference ? -0.5 : 1));
}

INLINE void tiles(size_t features, const double *column, const double *vectors, size_t count, double *out,
                  size_t stride, int wide, bool by_difference) {
    size_t v = 0;
    for (; v + DEEP <= count; v += DEEP)
        tile(features, column, vectors + v * (features + 1), out + v * stride, stride, wide, DEEP, by_difference);
    for (; v < count; v++)
        tile(features, column, vectors + v * (features + 1), out + v * stride, stride, wide, 1, by_difference);
}

INLINE void products(size_t features, const double *panels, size_t samples, const double *vectors, size_t count,
                     double *out, size_t stride, bool by_difference) {
    for (size_t s = 0; s < samples;) {
        const double *column = panels + s / PANEL * PANEL * (features + 1) + s % PANEL;
        if (s + (WIDE - 1) * LANES_64 < samples) {
            tiles(features, column, vectors, count, out + s, stride, WIDE, by_difference);
            s += WIDE * LANES_64;
        } else {
            tiles(features, column, vectors, count, out + s, stride, 1, by_difference);
            s += LANES_64;
        }
    }
}

INLINE vf64 power(vf64 base, int degree) {
    vf64 result = degree & 1 ? base : vsplat(1.0);
    while (degree >>= 1) {
        base *= base;
        if (degree & 1) result *= base;
    }
    return result;
}

INLINE vf64 hyperbolic_tangent(vf64 x) {
    vf64 decay = vexp2(-2 * M_LOG2E * vabs(x)), size = (1 - decay) / (1 + decay);
    return vselect(x < 0, -size, size);
}

#define MAP(expression)                                                   \
    for (double *row = out; row < out + count * stride; row += stride)    \
        for (size_t s = 0; s < samples; s += LANES_64) {                  \
            vf64 x = vload(row + s);                                      \
            vstore(row + s, expression);                                  \
        }

static void values(const svm_space *space, const double *panels, size_t samples, const double *vectors,
                   size_t count, double *out, size_t stride) {
    unsigned mode = flush_subnormals();
    if (space->by_difference) products(space->features, panels, samples, vectors, count, out, stride, true);
    else products(space->features, panels, samples, vectors, count, out, stride, false);

    kaf_svm_kernel kernel = space->kernel;
    vf64 gamma = vsplat(kernel.gamma), coef0 = vsplat(kernel.coef0), rate = 2 * M_LOG2E * gamma;
    if (kernel.kind == KAF_SVM_RBF) MAP(vexp2(x * rate))
    else if (kernel.kind == KAF_SVM_SIGMOID) MAP(hyperbolic_tangent(vfma(x, gamma, coef0)))
    else if (kernel.kind == KAF_SVM_POLY && kernel.degree == 2) MAP(power(vfma(x, gamma, coef0), 2))
    else if (kernel.kind == KAF_SVM_POLY && kernel.degree == 3) MAP(power(vfma(x, gamma, coef0), 3))
    else if (kernel.kind == KAF_SVM_POLY) MAP(power(vfma(x, gamma, coef0), kernel.degree))
    restore_subnormals(mode);
}

INLINE void accumulate_columns(const double *values, const double *coef, size_t count, double *sums, int wide) {
    vf64 totals[4];
    UNROLL for (int w = 0; w < wide; w++) totals[w] = vload(sums + w * LANES_64);
    for (size_t v = 0; v < count; v++)
        UNROLL for (int w = 0; w < wide; w++)
            totals[w] = vfma(vload(values + v * PANEL + w * LANES_64), vsplat(coef[v]), totals[w]);
    UNROLL for (int w = 0; w < wide; w++) vstore(sums + w * LANES_64, totals[w]);
}

static void accumulate(const double *values, size_t samples, const double *coef, size_t count, double *sums) {
    size_t s = 0;
    for (; s + 3 * LANES_64 < samples; s += 4 * LANES_64) accumulate_columns(values + s, coef, count, sums + s, 4);
    for (; s < samples; s += LANES_64) accumulate_columns(values + s, coef, count, sums + s, 1);
}

svm_kernel_code ISA_NAME(svm_kernels) = {survey, pack_vectors, pack_panels, values, accumulate, combine, project};
