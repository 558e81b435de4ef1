/* Two filter cores, with the tables that FilterCore would give them. */
#include "check.h"

const kaf_coarse_levels coarse_levels = {8, 4, {0, 1, 2, 4, 6, 9, 12, 15}};

static const kaf_core_format usual = {
    .raw_bits = 40, .feature_bits = 14, .feature_fraction = 7, .difference_integer = 2,
    .distance_bits = 12, .distance_fraction = 8, .exponential_bits = 10, .kernel_fraction = 11,
    .norm_fraction = 16, .reciprocal_bits = 8, .reciprocal_fraction = 10, .target_bits = 16, .error_bits = 18,
    .gain_bits = 17, .gain_fraction = 14, .step_bits = 18, .step_fraction = 3, .weight_bits = 18,
    .weight_fraction = -1, .correction_terms = 15, .term_bits = 6, .term_fraction = 5,
    .gamma_bits = 17, .gamma_shift = 25, .eta_fraction = 16, .coarse = &coarse_levels,
    .tap_bits = 18, .tap_fraction = 14, .overlap_bits = 17, .saturated_target_bits = 19,
};

/* With exact terms. */
static const kaf_core_format widest = {
    .raw_bits = 48, .feature_bits = 24, .feature_fraction = 16, .difference_integer = 3,
    .distance_bits = 24, .distance_fraction = 18, .exponential_bits = 14, .kernel_fraction = 20,
    .norm_fraction = 22, .reciprocal_bits = 12, .reciprocal_fraction = 14, .target_bits = 22, .error_bits = 24,
    .gain_bits = 24, .gain_fraction = 21, .step_bits = 24, .step_fraction = 3, .weight_bits = 24,
    .weight_fraction = -1, .correction_terms = 31, .term_bits = 17, .term_fraction = 14,
    .gamma_bits = 17, .gamma_shift = 25, .eta_fraction = 16,
    .tap_bits = 27, .tap_fraction = 23, .overlap_bits = 49, .saturated_target_bits = 25,
};

static int32_t code(double value, int fraction) { return floor(ldexp(value, fraction) + 0.5); }

kaf_filter *new_core(const kaf_schedule *schedule, bool wide) {
    static int32_t tables[2][3][1 << 14];
    kaf_core_format format = wide ? widest : usual;
    int32_t *kernels = tables[wide][0], *norms = tables[wide][1], *reciprocals = tables[wide][2];
    if (!kernels[0]) {
        for (int i = 0; i < 1 << format.exponential_bits; i++) {
            const double kernel = exp2(-ldexp(i, 2 * format.difference_integer - format.exponential_bits));
            kernels[i] = code(kernel, format.kernel_fraction);
            norms[i] = code(kernel * kernel, format.norm_fraction);
        }
        for (int i = 0; i < 1 << format.reciprocal_bits; i++)
            reciprocals[i] = code(1 / (1 + ldexp(i + 0.5, -format.reciprocal_bits)), format.reciprocal_fraction);
    }
    format.kernel_table = kernels, format.norm_table = norms, format.reciprocal_table = reciprocals;
    const kaf_core_settings settings = {
        .input_exponent = format.gamma_bits - 1 - format.gamma_shift - format.feature_fraction,
        .target_exponent = 3 - format.target_bits,
        .gamma = 1 << (format.gamma_bits - 1),
        .linear_shift = format.feature_fraction + 9,
        .eta = 1 << (format.eta_fraction - 4),
        .eps = 1 << (format.norm_fraction - 4),
        .mu0 = 1 << (format.distance_fraction - 3),
        .clip = (1 << (format.error_bits - 1)) - 1,
    };
    return kaf_filter_new_core(schedule, &settings, &format);
}

kaf_float_settings settings_of_core(void) {
    return (kaf_float_settings){
        .gamma = M_LN2, .degree = 2, .coef0 = 1, .eta = 0.0625, .eps = 0.0625, .mu0 = exp2(-0.125), .nu = 0.01,
        .forgetting = 0.99, .bias = 0.5, .level_unit = 0.25,
    };
}
