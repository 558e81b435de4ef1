/* Kernel recursive least squares with the approximate linear dependence test (Engel, Mannor and Meir). The
   kernel matrix is too ill-conditioned for float32, so only the float64 arithmetic has this. */

INLINE double *matrix_row(const kaf_filter *f, int matrix, int row) {
    return (double *)f->array[matrix] + (size_t)row * f->now.capacity;
}

INLINE double *scratch_row(const kaf_filter *f, int row) { return matrix_row(f, SCRATCH, row); }

static double dot(const kaf_filter *f, const double *a, const double *b) {
    vlane sum = {0};
    for (int v = 0; v < vectors_of(f); v++) sum = vfma(((vlane *)a)[v], ((vlane *)b)[v], sum);
    return vsum(sum);
}

static void add_multiple(const kaf_filter *f, double *to, double factor, const double *from) {
    for (int v = 0, vectors = vectors_of(f); v < vectors; v++)
        ((vlane *)to)[v] = vfma(vsplat(factor), ((vlane *)from)[v], ((vlane *)to)[v]);
}

/* Both matrices are symmetric, so a row is kept only up to the end of the square block on its diagonal. That
   halves the traffic to memory. Rows and columns past the size are zero, and so are the product's. */
enum { BLOCK = LANES > 4 ? LANES : 4 }; /* whole tiles and whole vectors */

static void multiply(const kaf_filter *f, double *product, int matrix, const double *vector) {
    const int size = f->now.size, stride = f->now.capacity;
    const double *tile = f->array[matrix];
    ((vlane *)product)[size / LANES - (size == stride)] = (vlane){0};
    for (int i = 0; i < size; i += TILE, tile += TILE * stride) {
        const int diagonal = i / BLOCK * (BLOCK / LANES);
        const vlane *rows[TILE];
        vlane sum[TILE] = {0}, factors[TILE];
        UNROLL for (int r = 0; r < TILE; r++)
            rows[r] = (vlane *)(tile + r * stride), factors[r] = vsplat(vector[i + r]);
        for (int v = 0; v < diagonal; v++) {
            vlane mirrored = ((vlane *)product)[v];
            UNROLL for (int r = 0; r < TILE; r++) mirrored = vfma(rows[r][v], factors[r], mirrored);
            add_products(sum, rows, vector, v, v + 1);
            ((vlane *)product)[v] = mirrored;
        }
        add_products(sum, rows, vector, diagonal, diagonal + BLOCK / LANES);
        vsum4(product + i, sum);
    }
}

/* Adds or subtracts v v', where v is `vector` times sqrt(|factor|), which keeps the matrix exactly symmetric. */
static void add_outer_product(const kaf_filter *f, int matrix, double factor, const double *vector) {
    const int size = f->now.size, stride = f->now.capacity;
    const double root = sqrt(fabs(factor)), signed_root = copysign(root, factor);
    double *tile = f->array[matrix];
    for (int i = 0; i < size; i += TILE, tile += TILE * stride) {
        vlane factors[TILE];
        UNROLL for (int r = 0; r < TILE; r++) factors[r] = vsplat(vector[i + r] * signed_root);
        for (int v = 0, end = (i / BLOCK + 1) * (BLOCK / LANES); v < end; v++) {
            const vlane scaled = ((const vlane *)vector)[v] * root;
            UNROLL for (int r = 0; r < TILE; r++) {
                vlane *element = (vlane *)(tile + r * stride) + v;
                *element = vfma(factors[r], scaled, *element);
            }
        }
    }
}

static const double *kernels_at(kaf_filter *f, const double *x) {
    evaluate_points(f, x, 0, 1, 0, vectors_of(f));
    return kernels_of(f, 0);
}

/* Learns a row from its kernels and the model's prediction for it. There is room for one more entry. */
static void learn_krls_row(kaf_filter *f, const double *row, const double *kernels, double prediction) {
    double *weights = f->array[WEIGHTS], *mixture = scratch_row(f, 0), *gain = scratch_row(f, 1);
    double error = row[f->schedule.features] - prediction;
    if (fabs(error) > f->real.clip) error = copysign(f->real.clip, error);
    multiply(f, mixture, INVERSE, kernels);
    const double residual = self_kernel(f, row, 1) - dot(f, kernels, mixture);
    if (!is_full(f) && residual > (f->now.size ? f->real.nu : 0)) {
        const int entry = f->now.size++;
        write_entry(f, entry, row);
        for (int j = entry; j < (entry / BLOCK + 1) * BLOCK; j++) mixture[j] = j == entry ? -1 : 0;
        add_outer_product(f, INVERSE, 1 / residual, mixture);
        add_multiple(f, weights, -error / residual, mixture);
        matrix_row(f, PROJECTION, entry)[entry] = 1;
    } else {
        multiply(f, gain, PROJECTION, mixture);
        const double scale = 1 / (1 + dot(f, mixture, gain));
        add_outer_product(f, PROJECTION, -scale, gain);
        multiply(f, mixture, INVERSE, gain);
        add_multiple(f, weights, error * scale, mixture);
    }
}

/* Each row is predicted at once, and learned when weight_delay - 1 more have come. */
static int learn_krls_span(kaf_filter *f, int first, int end, kaf_halt *halt) {
    const int features = f->schedule.features, waiting = f->schedule.weight_delay - 1;
    if (f->now.row >= f->now.next_change) update_visibility(f, first, 0);
    for (int i = first; i < end; i++, f->now.row++) {
        if (!is_full(f) && !kaf_filter_reserve(f, f->now.size + 1)) return *halt = KAF_HALT_MEMORY, i;
        double *row = memcpy(queued_row(f, f->now.row), features_of(f, i), features * sizeof *row);
        row[features] = ((double *)f->targets)[i];
        const double *kernels = kernels_at(f, row);
        double prediction = ((double *)f->predictions)[i] = dot(f, kernels, f->array[WEIGHTS]);
        if (f->now.queued < waiting) {
            f->now.queued++;
            continue;
        }
        if (waiting) {
            row = queued_row(f, f->now.row - waiting);
            prediction = dot(f, kernels_at(f, row), f->array[WEIGHTS]);
        }
        learn_krls_row(f, row, kernels, prediction);
    }
    return end;
}
