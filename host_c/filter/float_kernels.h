/* Floating point: kernel values and hits, TILE rows at a time, with dictionary entries across the lanes. */

enum { TILE_VECTORS = 2 };

INLINE vlane polynomial(const kaf_filter *f, vlane dot) {
    if (f->real.kernel == KAF_FILTER_LINEAR) return dot;
    vlane base = vfma(dot, vsplat((lane)f->real.gamma), vsplat((lane)f->real.coef0)), power = vsplat((lane)1);
    for (int degree = f->real.degree; degree > 0; degree /= 2, base *= base)
        if (degree & 1) power *= base;
    return power;
}

INLINE bool has_unit_norm(const kaf_filter *f) { return f->real.kernel <= KAF_FILTER_LAPLACIAN; }

/* The kernel of a point with itself. */
static lane self_kernel(const kaf_filter *f, const lane *x, int step) {
    if (has_unit_norm(f)) return 1;
    lane dot = 0;
    for (int i = 0; i < f->schedule.features; i++) dot = fused(x[i * step], x[i * step], dot);
    return polynomial(f, vsplat(dot))[0];
}

static void describe_entry(kaf_filter *f, int entry) {
    if (has_unit_norm(f)) return;
    const lane norm = sqrt(magnitude(self_kernel(f, (lane *)centres_of(f, entry / LANES) + entry % LANES, LANES)));
    CENTRE(f, entry, f->schedule.features + 1) = norm > 0 ? 1 / norm : 0;
}

typedef struct {
    const lane *x;
    ptrdiff_t step; /* from one row's features to the next's */
    vlane *kernels[TILE];
    vector_bits *hits[TILE];
    lane thresholds[TILE]; /* mu0 times the row's norm, as in Eq. 3 */
    lane exponent;         /* kernel = 2 ** (exponent * distance) */
    int features;
    bool open;
} tile_rows;

/* Distances are sums over differences: the form with norms and a dot product cancels in float32. A masked
   entry starts infinitely far away. */
INLINE void evaluate_tile(const kaf_filter *f, const tile_rows *tile, const kaf_filter_kernel kernel,
                          const vlane *centres, int v, const int width) {
    const int features = tile->features, stride = features + CENTRE_EXTRAS;
    const bool radial = kernel <= KAF_FILTER_LAPLACIAN;
    vlane sum[TILE_VECTORS][TILE], hidden[TILE_VECTORS];
    UNROLL for (int w = 0; w < width; w++) {
        hidden[w] = (vlane)(~(vmask)centres[w * stride + features] & (vmask)vsplat((lane)INFINITY));
        UNROLL for (int r = 0; r < TILE; r++) sum[w][r] = radial ? hidden[w] : (vlane){0};
    }
    for (int i = 0; i < features; i++)
        UNROLL for (int r = 0; r < TILE; r++) {
            const vlane x = vsplat(tile->x[r * tile->step + i]);
            UNROLL for (int w = 0; w < width; w++) {
                const vlane centre = centres[w * stride + i], difference = x - centre;
                if (kernel == KAF_FILTER_RBF) sum[w][r] = vfma(difference, difference, sum[w][r]);
                else if (radial) sum[w][r] += vabs(difference);
                else sum[w][r] = vfma(x, centre, sum[w][r]);
            }
        }
    UNROLL for (int w = 0; w < width; w++)
        UNROLL for (int r = 0; r < TILE; r++) {
            sum[w][r] = radial ? vexp2(sum[w][r] * tile->exponent)
                               : (vlane)((vmask)polynomial(f, sum[w][r]) & (vmask)centres[w * stride + features]);
            tile->kernels[r][v + w] = sum[w][r];
        }
    if (!tile->open) return;
    UNROLL for (int w = 0; w < width; w++)
        UNROLL for (int r = 0; r < TILE; r++) {
            vlane coherence = sum[w][r];
            if (!radial) coherence = vabs(coherence) * centres[w * stride + features + 1];
            tile->hits[r][v + w] = vbits_at_least(coherence, hidden[w] + tile->thresholds[radial ? 0 : r]);
        }
}

INLINE void evaluate_with(kaf_filter *f, const kaf_filter_kernel kernel, const lane *x, ptrdiff_t step, int count,
                          int first_vector, int end_vector) {
    tile_rows tile = {.step = step, .features = f->schedule.features, .open = is_open(f)};
    tile.exponent = -f->real.gamma * M_LOG2E;
    if (tile.exponent > -SMALLEST) tile.exponent = -SMALLEST; /* times infinity, it must not give NaN */
    for (int row = 0; row < count; row += TILE) {
        tile.x = x + row * step;
        UNROLL for (int r = 0; r < TILE; r++) {
            tile.kernels[r] = (vlane *)kernels_of(f, f->now.row + row + r);
            tile.hits[r] = hits_of(f, f->now.row + row + r);
            tile.thresholds[r] = f->real.mu0;
            if (kernel > KAF_FILTER_LAPLACIAN) tile.thresholds[r] *= sqrt(magnitude(self_kernel(f, tile.x + r * step, 1)));
        }
        int v = first_vector;
        for (; v + TILE_VECTORS <= end_vector; v += TILE_VECTORS)
            evaluate_tile(f, &tile, kernel, centres_of(f, v), v, TILE_VECTORS);
        if (v < end_vector) evaluate_tile(f, &tile, kernel, centres_of(f, v), v, 1);
    }
}

static void evaluate_points(kaf_filter *f, const lane *x, ptrdiff_t step, int count, int first_vector, int end_vector) {
    switch (f->real.kernel) {
    case KAF_FILTER_RBF: evaluate_with(f, KAF_FILTER_RBF, x, step, count, first_vector, end_vector); break;
    case KAF_FILTER_LAPLACIAN: evaluate_with(f, KAF_FILTER_LAPLACIAN, x, step, count, first_vector, end_vector); break;
    default: evaluate_with(f, KAF_FILTER_POLY, x, step, count, first_vector, end_vector);
    }
}

/* LMS is the same filter with the features in place of the kernels. */
static void copy_features(kaf_filter *f, int first, int count, int first_vector, int end_vector) {
    for (int v = first_vector; v < end_vector; v++) {
        const vmask visible = *visible_of(f, v);
        for (int r = 0; r < count; r++)
            ((vmask *)kernels_of(f, f->now.row + r))[v] = (vmask)vload(features_of(f, first + r) + v * LANES) & visible;
    }
}

static void evaluate(kaf_filter *f, int first, int count, int first_vector, int end_vector) {
    if (is_linear(f)) copy_features(f, first, count, first_vector, end_vector);
    else evaluate_points(f, features_of(f, first), f->feature_step, count, first_vector, end_vector);
}

static void round_kernels(kaf_filter *f, int64_t row, int count) {
    round_to_levels(f, row, count, 1, (level)1 / (1 << f->coarse.fraction));
}
