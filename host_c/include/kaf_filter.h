/* Adaptive filters. Include kaf.h. The fields mean what their namesakes in pynq_kaf/filters/engines/protocol.py
   and pynq_kaf/cores/filter.py mean. A filter copies all that it is given, and serves one thread at a time. */

typedef struct kaf_filter kaf_filter;

typedef enum { KAF_SAMPLE_FLOAT32, KAF_SAMPLE_FLOAT64, KAF_SAMPLE_INT16 } kaf_sample_type;
typedef enum { KAF_FILTER_KNLMS, KAF_FILTER_LMS, KAF_FILTER_KRLS, KAF_FILTER_KRLS_T } kaf_filter_method;
typedef enum { KAF_FILTER_RBF, KAF_FILTER_LAPLACIAN, KAF_FILTER_POLY, KAF_FILTER_LINEAR } kaf_filter_kernel;
typedef enum {
    KAF_HALT_NONE,
    KAF_HALT_INPUT_RANGE,
    KAF_HALT_TARGET_RANGE,
    KAF_HALT_TAP_RANGE,
    KAF_HALT_OVERFLOW, /* leaves the state unusable until a rollback or a load */
    KAF_HALT_MEMORY
} kaf_halt;
enum { KAF_SKIPPED = 0x7FC00000 }; /* the bits of NaN. A core's frozen output that does not fit adds its kaf_halt */
enum { KAF_MAX_OUTPUTS = 2, KAF_MAX_TERMS = 64, KAF_MAX_COARSE_LEVELS = 8, KAF_PHASE_DELAY = 64 };

/* The first six are at least 1. A max_size of 0 is no limit. Both kinds of KRLS need features, and take no linear
   taps, bias or levels. */
typedef struct {
    int32_t channels, outputs, taps, dictionary_delay, weight_delay, guard;
    int32_t features, max_size, levels;
    const int32_t *positions; /* one for each feature, or NULL for the newest ones */
    uint64_t terms;
    _Bool linear, bias; /* whether there are such slots */
    _Bool linear_differences, kernel_differences, difference_target;
    _Bool replace, closed; /* a closed dictionary admits nothing */
} kaf_schedule;

/* The values, in rising order and in units of 2 ** -fraction, to which coarse terms round a kernel. */
typedef struct {
    int32_t count, fraction, levels[KAF_MAX_COARSE_LEVELS];
} kaf_coarse_levels;

typedef struct {
    kaf_filter_method method;
    kaf_filter_kernel kernel;
    int32_t degree;
    double gamma, coef0, eta, eps, mu0, nu, forgetting, bias, level_unit;
    double target_offsets[KAF_MAX_OUTPUTS], spreads[KAF_MAX_OUTPUTS], clips[KAF_MAX_OUTPUTS]; /* 0 is no clip */
    const double *offsets, *linear_scales, *kernel_scales; /* for each channel, or NULL for zeros and ones */
    const kaf_coarse_levels *coarse;                       /* NULL for exact terms */
} kaf_float_settings;

/* As in pynq_kaf/cores/filter_settings.py. */
typedef struct {
    int32_t input_exponent, target_exponent, kernel_shift, linear_shift, tap_cut, level_shift;
    int64_t input_offsets[2], target_offsets[KAF_MAX_OUTPUTS], gamma, eta, eps, mu0, clip, phase_gain;
    _Bool constant_gain, saturate_inputs, saturate_taps, saturate_targets;
} kaf_core_settings;

/* Within the limits that FilterCore sets. */
typedef struct {
    int32_t raw_bits, feature_bits, feature_fraction, difference_integer, distance_bits, distance_fraction;
    int32_t exponential_bits, kernel_fraction, norm_fraction, reciprocal_bits, reciprocal_fraction;
    int32_t target_bits, error_bits, gain_bits, gain_fraction, step_bits, step_fraction;
    int32_t weight_bits, weight_fraction, correction_terms, term_bits, term_fraction;
    int32_t gamma_bits, gamma_shift, eta_fraction, tap_bits, tap_fraction, overlap_bits, saturated_target_bits;
    int32_t word_bits, rounding, interpolated; /* of the paper's datapath, and otherwise 0 */
    const kaf_coarse_levels *coarse; /* NULL for exact terms */
    const int32_t *kernel_table, *norm_table, *reciprocal_table;
    const int32_t *cosines; /* for a phase loop. It alone is not copied */
} kaf_core_format;

typedef struct {
    int64_t done, skipped;
    kaf_halt halt;
    int64_t saturated, unfit; /* a core's rows with a clipped value, and its frozen outputs that did not fit */
} kaf_outcome;

/* The `void` arrays hold double, or int64_t for a core. There are weight_delay - 1 pending updates.

   `lookahead` holds what rounding has lost from the weights of a floating-point filter. With it, a filter goes on
   with the same bits. A load ignores one that does not belong to the weights.

   Only the two kinds of KRLS have the last five arrays. `projection` is KRLS's matrix P or KRLS-T's covariance,
   and `means`, of outputs by size, is KRLS-T's alone. The `queued` rows that wait to be learned come oldest first. */
typedef struct {
    int32_t size, pointer, sweep, guard_left, queued;
    int64_t replacements, lookahead_length;
    double peak, frequency;
    void *centres, *weights, *slot_values, *errors, *gains, *steps, *phases;
    int64_t *waits;
    _Bool *used;
    double *lookahead, *inverse, *projection, *means, *queued_inputs, *queued_targets;
} kaf_filter_state;

/* Both return NULL without memory. `precision` is a float type. KRLS takes float64 whatever it says, and so
   does a kernel whose gamma means that distances could leave float32's range. */
kaf_filter *kaf_filter_new_float(const kaf_schedule *, const kaf_float_settings *, kaf_sample_type precision);
kaf_filter *kaf_filter_new_core(const kaf_schedule *, const kaf_core_settings *, const kaf_core_format *);
void kaf_filter_free(kaf_filter *);

/* out = (values - less) * factors, for `rows` by `width` values and a factor for each column. Rows of `less` lie
   `less_step` apart. A finite result too large for float32 is clipped, so that it does not pass for a gap. */
void kaf_narrow(const double *values, const double *less, int64_t less_step, const double *factors, int64_t rows,
                int64_t width, float *out);

/* Keeps the state. */
void kaf_filter_configure_core(kaf_filter *, const kaf_core_settings *);

/* Writes a-priori predictions for rows 0 to `done`. x is history + length samples by channels, and history is at
   least taps - 1. y and out are length by outputs, and y has x's type. A row that is not finite predicts NaN and is
   skipped. With a NULL y, the filter learns from its decisions if it has levels, and is frozen otherwise.
   A core's `out` is float32. */
kaf_outcome kaf_filter_run(kaf_filter *, const void *x, const void *y, kaf_sample_type type, int64_t length,
                           int64_t history, void *out, kaf_sample_type out_type);

/* Writes the value in each slot of a floating-point filter, length by slots, and changes nothing. */
kaf_outcome kaf_filter_slot_values(kaf_filter *, const void *x, kaf_sample_type type, int64_t length, int64_t history,
                                   double *out);

/* Sets the state's numbers, and fills its arrays unless `weights` is NULL. */
void kaf_filter_save(kaf_filter *, kaf_filter_state *);

/* Without memory these two return 0 and change nothing. Before the first mark, a rollback does nothing. */
_Bool kaf_filter_load(kaf_filter *, const kaf_filter_state *);
_Bool kaf_filter_mark(kaf_filter *);
void kaf_filter_rollback(kaf_filter *);

/* Picks up to `count` of the finite points, which are rows by features: the nearest to their mean, and then each
   time the farthest from those picked, until only duplicates remain. Returns how many, or -1 without memory. */
int64_t kaf_farthest_first(const double *points, int64_t rows, int64_t features, int64_t count, int64_t *picked);
