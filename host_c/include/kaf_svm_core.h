/* The SVM core's integer arithmetic, bit for bit. Include kaf.h. docs/svm-core.md gives the formats.
   The caller owns all the memory. */

enum { KAF_CORE_BLOCK = 32 };
typedef enum { KAF_CORE_CONVERGED, KAF_CORE_CAP, KAF_CORE_STALLED, KAF_CORE_OVERFLOW } kaf_core_outcome;

typedef struct {
    int32_t rows, features; /* at most 8192 and 1024 */

    /* The kernel, as the registers of the same names give it. */
    int32_t gaussian, degree, shift;
    int64_t offset;
    const int64_t *tables; /* [3][1024] */

    /* Sample codes as [block][feature][KAF_CORE_BLOCK], with the last block padded. */
    const double *samples;

    /* For training: [rows][rows] kernel values. A given matrix has them all. */
    int64_t *matrix, *diagonal;

    /* The hardware's cache holds the last `slots` rows that it fetched. For each row, `fetched` is the
       count of `fetches` after its latest one, or 0 if `matrix` lacks it. */
    int64_t slots, fetches, *fetched;

    /* Each variable lies between 0 and its width. To decide, the positions are the coefficients. */
    int64_t *position, *gradient;
    const int64_t *width;
} kaf_core;

typedef struct {
    kaf_core_outcome outcome;
    int64_t iterations, bias, sweeps;
} kaf_core_report;

/* Fills `diagonal` from the samples. */
void kaf_core_diagonal(const kaf_core *core);

kaf_core_report kaf_core_train(kaf_core *core, int64_t tolerance, int64_t limit, int second_order);

/* `queries` is [count][features]. A value that is out of range comes back as INT64_MIN. */
void kaf_core_decide(const kaf_core *core, const int32_t *queries, size_t count, int64_t intercept,
                     int64_t *values);
