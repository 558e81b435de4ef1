/* The core's integers: distances, hits and the kernel table. */

INLINE int difference_bits(const kaf_core_format *format) {
    return 1 + format->difference_integer + format->feature_fraction;
}

INLINE int square_shift(const kaf_core_format *format) {
    return 2 * format->feature_fraction - format->distance_fraction;
}

/* Whether squares and their sum fit a lane. */
static bool has_narrow_distances(const kaf_filter *f) {
    return difference_bits(&f->format) <= 16 && square_shift(&f->format) >= 0 &&
           (int64_t)f->schedule.features << f->format.distance_bits <= INT32_MAX;
}

INLINE void narrow_distances(const kaf_filter *f, const lane *x, const vlane *centres, vlane *distances) {
    const int features = f->schedule.features, shift = square_shift(&f->format);
    const lane top = top_of(difference_bits(&f->format)), half = 1 << shift >> 1;
    const ptrdiff_t step = -f->schedule.channels;
    vlane sum[TILE] = {0};
    for (int i = 0; i < features; i++)
        UNROLL for (int r = 0; r < TILE; r++) {
            const vlane difference = vmax(vmin(x[r * step + f->places[i]] - centres[i], vsplat(top)), vsplat(~top));
            sum[r] += (difference * difference + half) >> shift;
        }
    UNROLL for (int r = 0; r < TILE; r++)
        distances[r] = vmin(sum[r], vsplat((lane)top_of(f->format.distance_bits + 1)));
}

static __attribute__((noinline)) vlane wide_distances(const kaf_filter *f, const lane *x, const vlane *centres) {
    const rounding square = rounding_by(square_shift(&f->format));
    const int bits = difference_bits(&f->format);
    int64_t sum[LANES] = {0};
    for (int i = 0; i < f->schedule.features; i++)
        for (int j = 0; j < LANES; j++) {
            const int64_t difference = saturated((int64_t)x[f->places[i]] - ((const lane *)centres)[i * LANES + j], bits);
            sum[j] += rounded(difference * difference, square);
        }
    vlane distances = {0};
    for (int j = 0; j < LANES; j++) distances[j] = capped(sum[j], f->format.distance_bits);
    return distances;
}

/* Leaves in the ring each kernel's place in the table, which `look_up` turns into its value. */
static void evaluate(kaf_filter *f, int first, int count, int first_vector, int end_vector) {
    if (f->format.word_bits) return paper_evaluate(f, first, count, first_vector, end_vector);
    const int shift = f->format.distance_bits - f->format.exponential_bits;
    const lane last_place = 1 << f->format.exponential_bits, half = 1 << shift >> 1, mu0 = f->codes.mu0;
    void *const *kernels = rows_of(f, VALUES), *const *hits = rows_of(f, HITS);
    const bool narrow = has_narrow_distances(f), open = is_open(f);
    for (int v = first_vector; v < end_vector; v++) {
        const vlane *centres = centres_of(f, v);
        const vmask visible = *visible_of(f, v);
        for (int row = 0; row < count; row += TILE) {
            vlane distances[TILE];
            if (narrow) narrow_distances(f, features_of(f, first + row), centres, distances);
            UNROLL for (int r = 0; r < TILE; r++) {
                if (!narrow) distances[r] = wide_distances(f, features_of(f, first + row + r), centres);
                const vlane place = vmin(((distances[r] + half) >> shift) + 1, vsplat(last_place));
                ((vlane *)kernels[row + r])[linear_vectors(f) + v] = place & visible;
                if (open) ((vector_bits *)hits[row + r])[v] = vbits_i32((distances[r] <= mu0) & visible);
            }
        }
    }
}

/* Returns the sum of the squares of the row's kernels. */
INLINE int64_t look_up(const kaf_filter *f, int r) {
    const kernel_entry *table = f->kernel_table;
    uint32_t *kernels = (uint32_t *)kernels_of(f, r);
    int64_t norm = 0;
    for (uint32_t *end = kernels + f->now.size; kernels < end; kernels += 4)
        UNROLL for (int j = 0; j < 4; j++) {
            const kernel_entry entry = table[kernels[j]];
            kernels[j] = entry.kernel;
            norm += entry.norm;
        }
    return norm;
}

static void describe_entry(kaf_filter *f, int entry) { (void)f, (void)entry; }

static void round_kernels(kaf_filter *f, int first, int count) {
    round_to_levels(f, first, count, 1 << f->format.kernel_fraction, 1);
}
