/* Support vector machines in float64. Include kaf.h. Matrices are row-major. No result depends on the
   number of threads. */

typedef enum { KAF_SVM_LINEAR, KAF_SVM_POLY, KAF_SVM_RBF, KAF_SVM_SIGMOID, KAF_SVM_PRECOMPUTED } kaf_svm_kind;
typedef enum { KAF_SVM_CONVERGED, KAF_SVM_CAP, KAF_SVM_STALLED, KAF_SVM_OVERFLOW } kaf_svm_status;
typedef enum { KAF_SVM_OK, KAF_SVM_STOPPED, KAF_SVM_NO_MEMORY } kaf_svm_error;

typedef struct {
    kaf_svm_kind kind;
    double gamma, coef0;
    int degree;
} kaf_svm_kernel;

/* Minimise b'Kb / 2 + linear'b, with lower <= b <= upper and sum(b) unchanged. Variable s stands for sample
   rows[s]. With a precomputed kernel the samples are the symmetric matrix. */
typedef struct {
    kaf_svm_kernel kernel;
    const double *samples;
    size_t features;
    const int64_t *rows;
    const double *linear, *lower, *upper;
    double *coef; /* b: a feasible start on entry, and the solution on return */
} kaf_svm_problem;

typedef struct {
    double tol;       /* the KKT gap at which to stop */
    int64_t max_iter; /* 0 only measures the start */
    int second_order, shrinking, threads;
    size_t cache_bytes;
    /* NULL, or called on the caller's thread about 20 times a second. A nonzero answer stops the work. */
    int (*poll)(int64_t new_iterations);
} kaf_svm_settings;

typedef struct {
    kaf_svm_status status;
    int64_t iterations;
    double bias, gap;
} kaf_svm_solution;

/* Solves variables edges[p] to edges[p + 1] as a problem of their own, for each p below `parts`. */
kaf_svm_error kaf_svm_train(const kaf_svm_problem *problem, const int64_t *edges, size_t parts,
                            const kaf_svm_settings *settings, kaf_svm_solution *solutions);

/* Decision functions that share their support vectors. With `classes` 0, each row of `coef` is a machine.
   Otherwise the layout is LIBSVM's: `counts` vectors for each class, and a machine for each pair. With `coef`
   NULL, each vector is a machine, as the weights of a linear kernel are. */
typedef struct {
    kaf_svm_kernel kernel;
    const double *vectors, *coef, *bias;
    size_t size, features, machines, classes;
    const int64_t *counts;
    int float32; /* computes the kernel's values in that, at twice the speed. It needs `coef` */
} kaf_svm_machines;

/* A model copies the vectors, and borrows the other arrays. It is NULL if memory runs out. */
typedef struct kaf_svm_model kaf_svm_model;
kaf_svm_model *kaf_svm_model_new(const kaf_svm_machines *machines);
void kaf_svm_model_free(kaf_svm_model *model);

/* values[row][machine] */
kaf_svm_error kaf_svm_decide(const kaf_svm_model *model, const double *rows, size_t count, int threads,
                             double *values);

/* scores[row][class], from the values of each pair of classes: a class's votes, plus its summed decision
   values squeezed into (-1/3, 1/3). */
void kaf_svm_vote(const double *values, size_t count, size_t classes, double *scores);
