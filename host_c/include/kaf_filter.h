/* Adaptive filters. Include kaf.h. The fields mean what their namesakes in pynq_kaf/filters/engine.py and
   pynq_kaf/cores/filter.py mean. A filter copies all that it is given, and serves one thread at a time. */

typedef struct kaf_filter kaf_filter;

typedef enum { KAF_SAMPLE_FLOAT32, KAF_SAMPLE_FLOAT64, KAF_SAMPLE_INT16 } kaf_sample_type;
typedef enum { KAF_FILTER_KNLMS, KAF_FILTER_LMS, KAF_FILTER_NLMS, KAF_FILTER_KRLS } kaf_filter_method;
typedef enum { KAF_FILTER_RBF, KAF_FILTER_LAPLACIAN, KAF_FILTER_POLY, KAF_FILTER_LINEAR } kaf_filter_kernel;
typedef enum {
    KAF_HALT_NONE,
    KAF_HALT_NOT_FINITE,
    KAF_HALT_INPUT_RANGE,
    KAF_HALT_TARGET_RANGE,
    KAF_HALT_OVERFLOW, /* leaves the state unusable until a rollback or a load */
    KAF_HALT_MEMORY
} kaf_halt;
enum { KAF_MAX_COARSE_LEVELS = 8 };

/* The features, both delays and the guard are at least 1. A max_size of 0 is no limit. */
typedef struct {
    int32_t features, max_size, dictionary_delay, weight_delay, guard;
    uint64_t terms;
    _Bool replace, difference_inputs, difference_target, skip_gaps;
} kaf_schedule;

/* The values, in rising order and in units of 2 ** -fraction, to which coarse terms round a kernel. */
typedef struct {
    int32_t count, fraction, levels[KAF_MAX_COARSE_LEVELS];
} kaf_coarse_levels;

typedef struct {
    kaf_filter_method method;
    kaf_filter_kernel kernel;
    int32_t degree;
    double gamma, coef0, eta, eps, mu0, nu, clip, target_offset;
    const kaf_coarse_levels *coarse;          /* NULL for exact terms */
    const double *input_offset, *input_scale; /* one for each feature, or NULL */
} kaf_float_settings;

typedef struct {
    int32_t input_exponent, target_exponent;
    int64_t input_offset, gamma, target_offset, eta, eps, mu0, clip;
    _Bool saturate_inputs, saturate_targets;
} kaf_core_settings;

/* Within the limits that FilterCore sets. */
typedef struct {
    int32_t raw_bits, feature_bits, feature_fraction, difference_integer, distance_bits, distance_fraction;
    int32_t exponential_bits, kernel_fraction, norm_fraction, reciprocal_bits, reciprocal_fraction;
    int32_t target_bits, error_bits, gain_bits, gain_fraction, step_bits, step_fraction;
    int32_t weight_bits, weight_fraction, correction_terms, term_bits, term_fraction;
    int32_t gamma_bits, gamma_shift, eta_fraction;
    int32_t word_bits, rounding, interpolated; /* of the paper's datapath, and otherwise 0 */
    const kaf_coarse_levels *coarse; /* NULL for exact terms */
    const int32_t *kernel_table, *norm_table, *reciprocal_table;
} kaf_core_format;

typedef struct {
    int64_t done, skipped;
    kaf_halt halt;
} kaf_outcome;

/* The `void` arrays hold double, or int64_t for a core. There are weight_delay - 1 pending updates. LMS has a
   size of 0, and one weight for each feature. KRLS alone has the last four arrays, with `queued` rows in two. */
typedef struct {
    int32_t size, pointer, phase, guard_left, queued;
    int64_t replacements;
    double peak;
    void *centres, *weights, *kernels, *errors, *gains, *steps;
    int64_t *waits;
    _Bool *used;
    double *inverse, *projection, *queued_inputs, *queued_targets;
} kaf_filter_state;

/* Both return NULL without memory. `precision` is a float type. KRLS takes float64 whatever it says, and so
   does a kernel whose gamma means that distances could leave float32's range. */
kaf_filter *kaf_filter_new_float(const kaf_schedule *, const kaf_float_settings *, kaf_sample_type precision);
kaf_filter *kaf_filter_new_core(const kaf_schedule *, const kaf_core_settings *, const kaf_core_format *);
void kaf_filter_free(kaf_filter *);

/* These keep the state. The method, the features and the weight delay cannot change. */
void kaf_filter_configure_float(kaf_filter *, const kaf_schedule *, const kaf_float_settings *);
void kaf_filter_configure_core(kaf_filter *, const kaf_schedule *, const kaf_core_settings *);

/* Writes a-priori predictions to out[0 .. done). With `history` below 0, x is a matrix of `length` rows. Otherwise
   it is a signal of history + length samples, and history is at least features - 1, or features with
   difference_inputs. y has x's type, and a NULL y freezes learning. */
kaf_outcome kaf_filter_run(kaf_filter *, const void *x, const void *y, kaf_sample_type type, int64_t length,
                           int64_t history, void *out, kaf_sample_type out_type);

/* Sets the state's numbers, and fills its arrays unless `weights` is NULL. */
void kaf_filter_save(kaf_filter *, kaf_filter_state *);

/* Without memory these two return 0 and change nothing. Before the first mark, a rollback does nothing. */
_Bool kaf_filter_load(kaf_filter *, const kaf_filter_state *);
_Bool kaf_filter_mark(kaf_filter *);
void kaf_filter_rollback(kaf_filter *);

/* Least-squares weights for a matrix x of `rows` by `size`. The ridge grows from `least`, which is above 0, with the
   noise that the fit leaves (MacKay's evidence rule). Returns 0 without memory. */
_Bool kaf_ridge_regression(const double *x, const double *y, int64_t rows, int64_t size, double least,
                           double *weights);
