/* Kernel values, computed as small matrix products: "vectors" are broadcast against a "panel" of samples. */
#ifndef KAF_SVM_KERNEL_H
#define KAF_SVM_KERNEL_H

#include "isa.h"
#include "team.h"

enum { PANEL = 32 };

/* A kernel and the origin that suits some samples. A packed sample is features + 1 numbers: its offset from
   the centre, and a term with which its products start. A panel is PANEL packed samples, interleaved. */
typedef struct {
    kaf_svm_kernel kernel;
    size_t features;
    double *centre;
    bool by_difference; /* the samples are so far apart that |x|^2 + |z|^2 - 2 x.z would cancel */
} svm_space;

/* Sample s of a selection is row rows[s] of the matrix, or row s if `rows` is NULL. */
typedef struct {
    const double *matrix;
    const int64_t *rows;
    size_t count;
} svm_samples;

static inline const double *svm_sample(const svm_space *space, svm_samples samples, size_t s) {
    return samples.matrix + (samples.rows ? (size_t)samples.rows[s] : s) * space->features;
}

static inline svm_samples svm_slice(const svm_space *space, svm_samples samples, size_t first, size_t most) {
    size_t count = MIN(most, samples.count - first);
    if (samples.rows) return (svm_samples){samples.matrix, samples.rows + first, count};
    return (svm_samples){svm_sample(space, samples, first), NULL, count};
}

static inline size_t svm_panels(size_t samples) { return (samples + PANEL - 1) / PANEL; }

/* Roughly what one kernel value costs. */
static inline double svm_value_cycles(const svm_space *space) { return 1 + space->features / 16.0; }

typedef const struct {
    /* Sets the centre, which has room for the features, and by_difference. Gives each sample's K(x, x) too,
       unless `diagonal` is NULL. */
    void (*survey)(svm_space *space, svm_samples samples, double *diagonal);
    /* weights = sum of coef[s] * (sample s - centre) */
    void (*combine)(const svm_space *space, svm_samples samples, const double *coef, double *weights);
    /* products[s] = weights . (sample s - centre) */
    void (*project)(const svm_space *space, svm_samples samples, const double *weights, double *products);
} svm_space_code;
ISA_DECLARE(svm_space_code, svm_spaces);

/* Vectors, panels and values hold numbers of `bytes` each. */
typedef const struct {
    size_t bytes;
    void (*pack_vectors)(const svm_space *space, svm_samples samples, void *vectors);
    void (*pack_panels)(const svm_space *space, svm_samples samples, void *panels);
    void (*pack_column)(const svm_space *space, const double *sample, void *panels, size_t column);
    /* values[v * stride + s] = K(vector v, sample s). It may write on to the end of the last panel. */
    void (*values)(const svm_space *space, const void *panels, size_t samples, const void *vectors, size_t count,
                   void *values, size_t stride);
    /* sums[s] += the sum of coef[v] * values[v * PANEL + s] */
    void (*accumulate)(const void *values, size_t samples, const double *coef, size_t count, double *sums);
} svm_product_code;
ISA_DECLARE(svm_product_code, svm_float32);
ISA_DECLARE(svm_product_code, svm_float64);

/* sums[s] = sum of coef[v] * K(source v, target s), for any kind of kernel. */
void svm_expand(svm_team *team, const svm_space *space, svm_samples sources, const double *coef,
                svm_samples targets, double *sums);

#endif
