/* The SVM solver against an exact solution, and the core's integer model against the solver. */
#include "check.h"

enum { MOST_ROWS = 3 * KAF_CORE_BLOCK, KERNEL_FRACTION = 33, TABLE = 1024 };

/* Trains a classifier, and gives its decision values at the training rows. */
static void solve(kaf_svm_kernel kernel, const double *samples, int rows, int features, const int *labels, double C,
                  int threads, double *values) {
    int64_t indices[MOST_ROWS];
    double linear[MOST_ROWS], lower[MOST_ROWS], upper[MOST_ROWS], coef[MOST_ROWS] = {0};
    for (int s = 0; s < rows; s++) {
        indices[s] = s, linear[s] = -labels[s];
        lower[s] = fmin(0, C * labels[s]), upper[s] = fmax(0, C * labels[s]);
    }
    const kaf_svm_problem problem = {.kernel = kernel, .samples = samples, .features = features, .rows = indices,
                                     .linear = linear, .lower = lower, .upper = upper, .coef = coef};
    const kaf_svm_settings settings = {.tol = 1e-7, .max_iter = 1000000, .second_order = 1, .shrinking = 1,
                                       .threads = threads, .cache_bytes = 1 << 20};
    kaf_svm_solution solution;
    CHECK(kaf_svm_train(&problem, (int64_t[]){0, rows}, 1, &settings, &solution) == KAF_SVM_OK);
    CHECK(solution.status == KAF_SVM_CONVERGED);
    kaf_svm_machines machines = {.kernel = kernel, .vectors = samples, .coef = coef, .bias = &solution.bias,
                                 .size = rows, .features = features, .machines = 1};
    kaf_svm_model *model = kaf_svm_model_new(&machines);
    CHECK(kaf_svm_decide(model, samples, rows, threads, values) == KAF_SVM_OK);
    kaf_svm_model_free(model);
    if (kernel.kind == KAF_SVM_LINEAR) return;
    double rough[MOST_ROWS];
    machines.float32 = 1;
    CHECK(kaf_svm_decide(model = kaf_svm_model_new(&machines), samples, rows, threads, rough) == KAF_SVM_OK);
    kaf_svm_model_free(model);
    for (int s = 0; s < rows; s++) CHECK_NEAR(rough[s], values[s], 1e-4);
}

static void test_exact_solutions(void) {
    const int labels[] = {-1, -1, 1, 1};
    const double offset[] = {4096, 4096.25, 4096.75, 4097};
    double values[4];
    solve((kaf_svm_kernel){.kind = KAF_SVM_RBF, .gamma = 4}, offset, 4, 1, labels, 10, 1, values);
    for (int s = 0; s < 4; s++) CHECK_NEAR(values[s], ((double[]){-1.065306, -1, 1, 1.065306})[s], 1e-5);
    solve((kaf_svm_kernel){.kind = KAF_SVM_LINEAR}, (double[]){0, 1, 3, 4}, 4, 1, labels, 1, 1, values);
    for (int s = 0; s < 4; s++) CHECK_NEAR(values[s], ((double[]){-2, -1, 1, 2})[s], 1e-5);
}

/* A disc in a square, with C = 1. The kernel is 2 ** -(distance / 2 ** 20), or (dot / 2 ** 24 + 1 / 2) ** 3. */
static uint32_t test_core(bool gaussian, uint32_t hash) {
    enum { ROWS = MOST_ROWS - 5, FEATURES = 2 };
    static int64_t tables[3][TABLE], matrix[ROWS * ROWS];
    const int64_t one = INT64_C(1) << 36;
    int64_t diagonal[ROWS], position[ROWS], gradient[ROWS], width[ROWS], values[ROWS];
    double blocks[MOST_ROWS * FEATURES] = {0}, samples[ROWS * FEATURES], expected[ROWS];
    int32_t codes[ROWS * FEATURES];
    int64_t fetched[ROWS] = {0};
    int labels[ROWS];
    uint32_t seed = 3;
    for (int t = 0; t < 3; t++)
        for (int i = 0; i < TABLE; i++) tables[t][i] = llrint(exp2(KERNEL_FRACTION - ldexp(i, -10 * (t + 1))));
    for (int s = 0; s < ROWS; s++) {
        for (int f = 0, i = s * FEATURES; f < FEATURES; f++, i++) {
            samples[i] = codes[i] = draw(&seed, 4000) - 2000;
            blocks[(s / KAF_CORE_BLOCK * FEATURES + f) * KAF_CORE_BLOCK + s % KAF_CORE_BLOCK] = codes[i];
        }
        labels[s] = hypot(samples[s * FEATURES], samples[s * FEATURES + 1]) < 1500 ? 1 : -1;
        width[s] = one, position[s] = labels[s] > 0 ? 0 : one, gradient[s] = labels[s] * one;
    }
    kaf_core core = {
        .rows = ROWS, .features = FEATURES, .gaussian = gaussian, .degree = 3, .shift = gaussian ? 23 : 24,
        .offset = INT64_C(1) << (KERNEL_FRACTION - 1), .tables = *tables, .samples = blocks, .matrix = matrix,
        .diagonal = diagonal, .fetched = fetched, .position = position, .gradient = gradient, .width = width,
    };
    kaf_core_diagonal(&core);
    const kaf_core_report report = kaf_core_train(&core, one >> 16, 1000000, gaussian);
    CHECK(report.outcome == KAF_CORE_CONVERGED);
    for (int s = 0; s < ROWS; s++) position[s] -= labels[s] > 0 ? 0 : one;
    kaf_core_decide(&core, codes, ROWS, report.bias, values);

    const double gamma = gaussian ? ldexp(M_LN2, -20) : 0x1p-24;
    const kaf_svm_kernel kernel = {gaussian ? KAF_SVM_RBF : KAF_SVM_POLY, gamma, 0.5, 3};
    solve(kernel, samples, ROWS, FEATURES, labels, 1, 2, expected);
    for (int s = 0; s < ROWS; s++) CHECK_NEAR((double)values[s] / one, expected[s], 1e-3);
    return digest(digest(hash, position, sizeof position), values, sizeof values);
}

void test_svm(void) {
    test_exact_solutions();
    printf("SVM core %08x\n", (unsigned)test_core(true, test_core(false, EMPTY_DIGEST)));
}
