/* The kernel recursive least-squares tracker (Van Vaerenbergh, Lazaro-Gredilla and Santamaria), which forgets back
   to the prior. It is a Gaussian process over the centres: MEANS and PROJECTION are its mean and covariance there,
   and the weights are INVERSE times the mean. */

static const double JITTER = 1e-6; /* on the kernel matrix's diagonal, against rounding */

INLINE double element(const kaf_filter *f, int matrix, int i, int j) {
    return i > j ? matrix_row(f, matrix, i)[j] : matrix_row(f, matrix, j)[i];
}

/* Sets row i and column i, or zeroes them for NULL. */
static void set_line(const kaf_filter *f, int matrix, int i, const double *values) {
    for (int j = 0; j < f->now.size; j++) {
        const double value = values ? values[j] : 0;
        if (j / BLOCK <= i / BLOCK) matrix_row(f, matrix, i)[j] = value;
        if (j / BLOCK >= i / BLOCK) matrix_row(f, matrix, j)[i] = value;
    }
}

/* Finds an entry's line of the kernel matrix. Every entry must be visible. */
static void write_gram_line(kaf_filter *f, int entry) {
    double *centre = f->expanded_features; /* free, as KRLS never expands */
    for (int i = 0; i < f->schedule.features; i++) centre[i] = CENTRE(f, entry, i);
    double *kernels = (double *)kernels_at(f, centre);
    kernels[entry] += JITTER;
    set_line(f, GRAM, entry, kernels);
}

static void forget(const kaf_filter *f) {
    const double kept = f->real.forgetting, root = sqrt(kept);
    for (int i = 0; i < f->now.size; i++) {
        vlane *covariance = (vlane *)matrix_row(f, PROJECTION, i);
        const vlane *prior = (vlane *)matrix_row(f, GRAM, i);
        for (int v = 0, end = (i / BLOCK + 1) * (BLOCK / LANES); v < end; v++)
            covariance[v] = vfma(vsplat(kept), covariance[v], (1 - kept) * prior[v]);
    }
    for (int o = 0; o < f->schedule.outputs; o++)
        for (int v = 0; v < entry_vectors(f); v++) ((vlane *)matrix_row(f, MEANS, o))[v] *= root;
}

static void find_weights(const kaf_filter *f) {
    for (int o = 0; o < f->schedule.outputs; o++)
        multiply(f, matrix_row(f, WEIGHTS, o), INVERSE, matrix_row(f, MEANS, o));
}

/* The entry whose loss would move the mean least, were the row added. The row itself is `size`. `misses` are the
   means at the row, less those that the present entries give there. */
static int least_useful(const kaf_filter *f, const double *mixture, double residual, const double *misses) {
    const int outputs = f->schedule.outputs == 1 ? 1 : KAF_MAX_OUTPUTS;
    double least = 0;
    for (int o = 0; o < outputs; o++) least += misses[o] * misses[o];
    int found = f->now.size;
    for (int j = 0; j < f->now.size; j++) {
        const double diagonal = residual * matrix_row(f, INVERSE, j)[j] + mixture[j] * mixture[j];
        double loss = 0;
        for (int o = 0; o < outputs; o++) {
            const double weight = residual * matrix_row(f, WEIGHTS, o)[j] - mixture[j] * misses[o];
            loss += weight * weight;
        }
        if (loss < least * diagonal * diagonal) least = loss / (diagonal * diagonal), found = j;
    }
    return found;
}

/* Removes an entry, and moves the last one to its place. */
static void remove_entry(kaf_filter *f, int entry) {
    const int last = f->now.size - 1;
    double *line = scratch_row(f, 0);
    for (int j = 0; j <= last; j++) line[j] = element(f, INVERSE, entry, j);
    add_outer_product(f, INVERSE, -1 / line[entry], line);
    for (int matrix = INVERSE; matrix <= GRAM; matrix++) {
        for (int j = 0; j <= last; j++) line[j] = element(f, matrix, last, j == entry ? last : j);
        set_line(f, matrix, entry, line);
        set_line(f, matrix, last, NULL);
    }
    for (int o = 0; o < f->schedule.outputs; o++) {
        double *means = matrix_row(f, MEANS, o);
        means[entry] = means[last], means[last] = 0;
    }
    for (int i = 0; i < f->schedule.features + CENTRE_EXTRAS; i++)
        if (i != f->schedule.features) CENTRE(f, entry, i) = CENTRE(f, last, i);
    VISIBLE(f, last) = 0;
    f->now.size--, f->now.replacements++;
}

/* Learns a row from its kernels. There is room for one more entry. */
static void track_row(kaf_filter *f, const double *row, const double *kernels) {
    const int outputs = f->schedule.outputs, size = f->now.size;
    double *mixture = scratch_row(f, 0), *covariances = scratch_row(f, 1);
    double means[KAF_MAX_OUTPUTS], misses[KAF_MAX_OUTPUTS] = {0};
    if (f->real.forgetting < 1) forget(f);
    multiply(f, mixture, INVERSE, kernels);
    multiply(f, covariances, PROJECTION, mixture);
    const double residual = fmax(self_kernel(f, row, f->plain_places, 1) + JITTER - dot(f, kernels, mixture), 0);
    const double variance = fmax(residual + dot(f, mixture, covariances), 0), precision = 1 / (f->real.nu + variance);
    for (int o = 0; o < outputs; o++) {
        const double mean = dot(f, mixture, matrix_row(f, MEANS, o));
        const double step = clipped(f, o, row[f->schedule.features + o] - mean) * precision;
        add_multiple(f, matrix_row(f, MEANS, o), step, covariances);
        means[o] = mean + step * variance, misses[o] = step * residual;
    }
    add_outer_product(f, PROJECTION, -precision, covariances);
    find_weights(f);

    const int dropped = residual < JITTER ? size : is_full(f) ? least_useful(f, mixture, residual, misses) : -1;
    if (dropped == size) return;
    f->now.size++;
    write_entry(f, size, row, f->plain_places);
    write_gram_line(f, size);
    extend_mixture(f, mixture);
    add_outer_product(f, INVERSE, 1 / residual, mixture);
    covariances[size] = variance;
    for (int j = 0; j <= size; j++) covariances[j] *= f->real.nu * precision;
    set_line(f, PROJECTION, size, covariances);
    for (int o = 0; o < outputs; o++) matrix_row(f, MEANS, o)[size] = means[o];
    if (dropped >= 0) remove_entry(f, dropped);
    find_weights(f);
}

/* The kernel matrix is no part of a saved state. */
static void load_gram(kaf_filter *f) {
    show_every_entry(f);
    for (int j = 0; j < f->now.size; j++) write_gram_line(f, j);
}
#define AFTER_LOAD(f) (is_tracker(f) ? load_gram(f) : (void)0)
