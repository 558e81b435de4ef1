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

/* The kernel of a point with itself. Its features lie at `places` times `step`. */
static lane self_kernel(const kaf_filter *f, const lane *x, const int32_t *places, int step) {
    if (has_unit_norm(f)) return 1;
    lane dot = 0;
    for (int i = 0; i < f->schedule.features; i++) dot = fused(x[places[i] * step], x[places[i] * step], dot);
    return polynomial(f, vsplat(dot))[0];
}

static void describe_entry(kaf_filter *f, int entry) {
    if (can_expand(f)) expand_entry(f, entry);
    if (has_unit_norm(f)) return;
    const lane *centre = (lane *)centres_of(f, entry / LANES) + entry % LANES;
    const lane norm = sqrt(magnitude(self_kernel(f, centre, f->plain_places, LANES)));
    CENTRE(f, entry, f->schedule.features + 1) = norm > 0 ? 1 / norm : 0;
}

/* What the tiles of some rows share. It is copied from the filter so that it can stay in registers. */
typedef struct {
    const lane *x;
    const int32_t *places;
    ptrdiff_t step; /* from one row's features to the next's */
    const vlane *centres;
    void *const *kernels, *const *hits;
    lane mu0, exponent; /* kernel = 2 ** (exponent * distance) */
    int count, features, linear;
    bool open;
} tile_rows;

/* Distances as sums over differences, or dot products. */
INLINE void sum_features(const tile_rows *rows, int row, const kaf_filter_kernel kernel, const vlane *centres,
                         const int width, vlane sum[][TILE]) {
    for (int i = 0; i < rows->features; i++)
        UNROLL for (int r = 0; r < TILE; r++) {
            const vlane x = vsplat(rows->x[(row + r) * rows->step + rows->places[i]]);
            UNROLL for (int w = 0; w < width; w++) {
                const vlane centre = centres[w * (rows->features + CENTRE_EXTRAS) + i], difference = x - centre;
                if (kernel == KAF_FILTER_RBF) sum[w][r] = vfma(difference, difference, sum[w][r]);
                else if (kernel == KAF_FILTER_LAPLACIAN) sum[w][r] += vabs(difference);
                else sum[w][r] = vfma(x, centre, sum[w][r]);
            }
        }
}

/* All the rows against `width` vectors of entries. A masked entry starts infinitely far away. */
INLINE void evaluate_vectors(const kaf_filter *f, const tile_rows *rows, const kaf_filter_kernel kernel, int v,
                             const int width) {
    const int features = rows->features, stride = features + CENTRE_EXTRAS;
    const vlane *centres = rows->centres + (size_t)v * stride;
    const bool radial = kernel <= KAF_FILTER_LAPLACIAN;
    for (int row = 0; row < rows->count; row += TILE) {
        vlane sum[TILE_VECTORS][TILE], hidden[TILE_VECTORS];
        UNROLL for (int w = 0; w < width; w++) {
            hidden[w] = (vlane)(~(vmask)centres[w * stride + features] & (vmask)vsplat((lane)INFINITY));
            UNROLL for (int r = 0; r < TILE; r++) sum[w][r] = radial ? hidden[w] : (vlane){0};
        }
        sum_features(rows, row, kernel, centres, width, sum);
        UNROLL for (int r = 0; r < TILE; r++) {
            vlane *kernels = (vlane *)rows->kernels[row + r] + rows->linear + v;
            UNROLL for (int w = 0; w < width; w++) {
                if (radial) sum[w][r] = vexp2(sum[w][r] * rows->exponent);
                else sum[w][r] = (vlane)((vmask)polynomial(f, sum[w][r]) & (vmask)centres[w * stride + features]);
                kernels[w] = sum[w][r];
            }
        }
        if (!rows->open) continue;
        UNROLL for (int r = 0; r < TILE; r++) {
            vector_bits *hits = (vector_bits *)rows->hits[row + r] + v;
            const lane *x = rows->x + (row + r) * rows->step;
            const lane norm = radial ? 1 : sqrt(magnitude(self_kernel(f, x, rows->places, 1)));
            UNROLL for (int w = 0; w < width; w++) {
                vlane coherence = sum[w][r], threshold = hidden[w] + rows->mu0 * norm;
                if (!radial) coherence = vabs(coherence) * centres[w * stride + features + 1];
                hits[w] = vbits_at_least(coherence, threshold);
            }
        }
    }
}

INLINE void evaluate_with(const kaf_filter *f, const tile_rows *rows, const kaf_filter_kernel kernel, int v, int end) {
    for (; v + TILE_VECTORS <= end; v += TILE_VECTORS) evaluate_vectors(f, rows, kernel, v, TILE_VECTORS);
    if (v < end) evaluate_vectors(f, rows, kernel, v, 1);
}

static void evaluate_points(kaf_filter *f, const lane *x, const int32_t *places, ptrdiff_t step, int count,
                            int first_vector, int end_vector) {
    const lane exponent = -f->real.gamma * M_LOG2E; /* it must not be 0, which times infinity is NaN */
    const tile_rows rows = {
        .x = x, .places = places, .step = step, .count = count, .features = f->schedule.features, .open = is_open(f),
        .linear = linear_vectors(f), .centres = f->array[CENTRES], .kernels = rows_of(f, VALUES),
        .hits = rows_of(f, HITS), .mu0 = f->real.mu0, .exponent = exponent < -SMALLEST ? exponent : -SMALLEST,
    };
    switch (f->real.kernel) {
    case KAF_FILTER_RBF: evaluate_with(f, &rows, KAF_FILTER_RBF, first_vector, end_vector); break;
    case KAF_FILTER_LAPLACIAN: evaluate_with(f, &rows, KAF_FILTER_LAPLACIAN, first_vector, end_vector); break;
    default: evaluate_with(f, &rows, KAF_FILTER_POLY, first_vector, end_vector);
    }
}

static void evaluate(kaf_filter *f, int first, int count, int v, int end_vector) {
    const bool expanded = can_expand(f) && expansion_pays(f);
    const vector_bits *far = f->array[FAR];
    for (int end; v < end_vector; v = end) {
        for (end = expanded ? v + 1 : end_vector; end < end_vector && !far[end] == !far[v];) end++;
        if (expanded && !far[v]) evaluate_expanded(f, first, count, v, end);
        else evaluate_points(f, features_of(f, first), f->places, -f->schedule.channels, count, v, end);
    }
}

/* The linear slots enter coarse terms as they are. */
static void round_kernels(kaf_filter *f, int first, int count) {
    round_to_levels(f, first, count, 1, (level)1 / (1 << f->coarse.fraction));
    for (int r = first; r < first + count; r++)
        for (int v = 0; v < linear_vectors(f); v++) ((vlane *)rows_of(f, LEVELS)[r])[v] = ((vlane *)values_of(f, r))[v];
}
