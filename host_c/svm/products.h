/* Kernel values in one precision. The including file defines `real`, its vector `vreal`, and LANES. */
#include <math.h>

#include "kernel.h"

/* A tile of products fills the registers: WIDE vectors of samples by DEEP support vectors. It works through
   SPAN features at a time, so that its samples stay in the L1 cache for the next tile. */
enum { WIDE = KAF_VECTOR_BYTES == 64 ? PANEL / LANES : 2, DEEP = 6, COLUMNS = WIDE * LANES, SPAN = 256 };

/* Each tile's samples lie together, feature after feature. */
INLINE size_t column_start(size_t features, size_t s) { return s / COLUMNS * COLUMNS * (features + 1) + s % COLUMNS; }

INLINE real norm_factor(const svm_space *space) {
    return space->kernel.kind == KAF_SVM_RBF && !space->by_difference ? -0.5 : 0;
}

/* Every form of packing sums a norm in the same order, so that K(x, z) and K(z, x) have the same bits. */
INLINE void pack_one(const svm_space *space, const double *x, real *restrict to, size_t stride) {
    real norm = 0, factor = norm_factor(space);
    for (size_t k = 0; k < space->features; k++) {
        real offset = to[k * stride] = x[k] - space->centre[k];
        if (factor) norm = fused(offset, offset, norm);
    }
    to[space->features * stride] = factor * norm;
}

static void pack_vectors(const svm_space *space, svm_samples samples, void *vectors) {
    for (size_t s = 0; s < samples.count; s++)
        pack_one(space, svm_sample(space, samples, s), (real *)vectors + s * (space->features + 1), 1);
}

static void pack_column(const svm_space *space, const double *x, void *panels, size_t s) {
    pack_one(space, x, (real *)panels + column_start(space->features, s), COLUMNS);
}

static void pack_panels(const svm_space *space, svm_samples samples, void *panels) {
    size_t features = space->features;
    for (size_t first = 0; first < samples.count; first += LANES) {
        real *restrict column = (real *)panels + column_start(features, first);
        const double *x[LANES];
        UNROLL for (size_t lane = 0; lane < LANES; lane++)
            x[lane] = svm_sample(space, samples, MIN(first + lane, samples.count - 1));
        vreal norm = {0};
        for (size_t k = 0; k < features; k++) {
            vreal offset = {0};
            UNROLL for (size_t lane = 0; lane < LANES; lane++) offset[lane] = x[lane][k] - space->centre[k];
            vstore(column + k * COLUMNS, offset);
            norm = vfma(offset, offset, norm);
        }
        if (!norm_factor(space)) norm = (vreal){0};
        vstore(column + features * COLUMNS, norm_factor(space) * norm);
    }
}

typedef struct {
    size_t features, first, end; /* and the span of them */
    size_t stride;
    bool by_difference;
} pass;

/* x.z, or for the Gaussian -|x - z|^2 / 2. A value's rounding is the same in a tile of any shape. */
INLINE void tile(pass p, const real *column, const real *vectors, real *out, int wide, int deep) {
    size_t length = p.features + 1;
    vreal sums[DEEP][WIDE];
    UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++) {
        if (p.first) sums[v][w] = vload(out + v * p.stride + w * LANES);
        else sums[v][w] = vload(column + p.features * COLUMNS + w * LANES) + vectors[v * length + p.features];
    }
    for (size_t k = p.first; k < p.end; k++)
        UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++) {
            vreal x = vload(column + k * COLUMNS + w * LANES), z = vsplat(vectors[v * length + k]);
            sums[v][w] = p.by_difference ? vfma(x - z, x - z, sums[v][w]) : vfma(x, z, sums[v][w]);
        }
    real factor = p.by_difference && p.end == p.features ? -0.5 : 1;
    UNROLL for (int v = 0; v < deep; v++) UNROLL for (int w = 0; w < wide; w++)
        vstore(out + v * p.stride + w * LANES, sums[v][w] * factor);
}

INLINE void tiles(pass p, const real *column, const real *vectors, size_t count, real *out, int wide) {
    size_t v = 0;
    for (; v + DEEP <= count; v += DEEP)
        tile(p, column, vectors + v * (p.features + 1), out + v * p.stride, wide, DEEP);
    for (; v < count; v++) tile(p, column, vectors + v * (p.features + 1), out + v * p.stride, wide, 1);
}

INLINE void products(pass p, const real *panels, size_t samples, const real *vectors, size_t count, real *out) {
    for (; p.first < p.features; p.first = p.end) {
        p.end = p.features - p.first < 1.5 * SPAN ? p.features : p.first + SPAN;
        for (size_t s = 0; s < samples;) {
            const real *column = panels + column_start(p.features, s);
            if (s + (WIDE - 1) * LANES < samples) tiles(p, column, vectors, count, out + s, WIDE), s += COLUMNS;
            else tiles(p, column, vectors, count, out + s, 1), s += LANES;
        }
    }
}

INLINE vreal power(vreal base, int degree) {
    vreal result = degree & 1 ? base : vsplat((real)1);
    while (degree >>= 1) {
        base *= base;
        if (degree & 1) result *= base;
    }
    return result;
}

INLINE vreal hyperbolic_tangent(vreal x) {
    vreal decay = vexp2((real)(-2 * M_LOG2E) * vabs(x)), size = (1 - decay) / (1 + decay);
    return vselect(x < 0, -size, size);
}

#define MAP(expression)                                                       \
    for (real *row = out; row < (real *)out + count * stride; row += stride)  \
        for (size_t s = 0; s < samples; s += LANES) {                         \
            vreal x = vload(row + s);                                         \
            vstore(row + s, expression);                                      \
        }

static void values(const svm_space *space, const void *panels, size_t samples, const void *vectors, size_t count,
                   void *out, size_t stride) {
    unsigned mode = flush_subnormals();
    size_t features = space->features;
    if (space->by_difference) products((pass){features, 0, 0, stride, true}, panels, samples, vectors, count, out);
    else products((pass){features, 0, 0, stride, false}, panels, samples, vectors, count, out);

    kaf_svm_kernel kernel = space->kernel;
    vreal gamma = vsplat((real)kernel.gamma), coef0 = vsplat((real)kernel.coef0), rate = (real)(2 * M_LOG2E) * gamma;
    if (kernel.kind == KAF_SVM_RBF) MAP(vexp2(x * rate))
    else if (kernel.kind == KAF_SVM_SIGMOID) MAP(hyperbolic_tangent(vfma(x, gamma, coef0)))
    else if (kernel.kind == KAF_SVM_POLY && kernel.degree == 2) MAP(power(vfma(x, gamma, coef0), 2))
    else if (kernel.kind == KAF_SVM_POLY && kernel.degree == 3) MAP(power(vfma(x, gamma, coef0), 3))
    else if (kernel.kind == KAF_SVM_POLY) MAP(power(vfma(x, gamma, coef0), kernel.degree))
    restore_subnormals(mode);
}

INLINE void accumulate_columns(const real *values, const double *coef, size_t count, double *sums, int wide) {
    vreal totals[4] = {0};
    for (size_t v = 0; v < count; v++)
        UNROLL for (int w = 0; w < wide; w++)
            totals[w] = vfma(vload(values + v * PANEL + w * LANES), vsplat((real)coef[v]), totals[w]);
    UNROLL for (int w = 0; w < wide; w++) UNROLL for (int lane = 0; lane < LANES; lane++)
        sums[w * LANES + lane] += totals[w][lane];
}

static void accumulate(const void *values, size_t samples, const double *coef, size_t count, double *sums) {
    enum { MOST = MIN(4, PANEL / LANES) };
    size_t s = 0;
    for (; s + (MOST - 1) * LANES < samples; s += MOST * LANES)
        accumulate_columns((const real *)values + s, coef, count, sums + s, MOST);
    for (; s < samples; s += LANES) accumulate_columns((const real *)values + s, coef, count, sums + s, 1);
}

#define PRODUCT_CODE {sizeof(real), pack_vectors, pack_panels, pack_column, values, accumulate}
