/* The core's integers: distances, hits and the kernel table. */

/* Where each of a row's kernels is in the table. */
INLINE lane *indices_of(const kaf_filter *f, int64_t row) {
    return (lane *)f->array[SCRATCH] + (size_t)(row & (GROUP - 1)) * f->now.capacity;
}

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
    const ptrdiff_t step = f->feature_step;
    vlane sum[TILE] = {0};
    for (int i = 0; i < features; i++)
        UNROLL for (int r = 0; r < TILE; r++) {
            const vlane difference = vmax(vmin(x[r * step + i] - centres[i], vsplat(top)), vsplat(~top));
            sum[r] += (difference * difference + half) >> shift;
        }
    UNROLL for (int r = 0; r < TILE; r++) distances[r] = vmin(sum[r], vsplat((lane)top_of(f->format.distance_bits + 1)));
}

static __attribute__((noinline)) vlane wide_distances(const kaf_filter *f, const lane *x, const vlane *centres) {
    const rounding square = rounding_by(square_shift(&f->format));
    const int bits = difference_bits(&f->format);
    int64_t sum[LANES] = {0};
    for (int i = 0; i < f->schedule.features; i++)
        for (int j = 0; j < LANES; j++) {
            const int64_t difference = saturated((int64_t)x[i] - ((const lane *)centres)[i * LANES + j], bits);
            sum[j] += rounded(difference * difference, square);
        }
    vlane distances = {0};
    for (int j = 0; j < LANES; j++) distances[j] = capped(sum[j], f->format.distance_bits);
    return distances;
}

static void evaluate(kaf_filter *f, int first, int count, int first_vector, int end_vector) {
    const rounding to_index = rounding_by(f->format.distance_bits - f->format.exponential_bits);
    const lane table_size = 1 << f->format.exponential_bits, mu0 = f->codes.mu0;
    const bool narrow = has_narrow_distances(f);
    for (int row = 0; row < count; row += TILE)
        for (int v = first_vector; v < end_vector; v++) {
            vlane distances[TILE];
            if (narrow) narrow_distances(f, features_of(f, first + row), centres_of(f, v), distances);
            else UNROLL for (int r = 0; r < TILE; r++) distances[r] = wide_distances(f, features_of(f, first + row + r), centres_of(f, v));
            const vmask visible = *visible_of(f, v);
            UNROLL for (int r = 0; r < TILE; r++) {
                const vlane index = vmin(((distances[r] << to_index.up) + (lane)to_index.half) >> to_index.down, vsplat(table_size - 1));
                ((vlane *)indices_of(f, f->now.row + row + r))[v] = vselect(visible, index, vsplat(table_size));
                hits_of(f, f->now.row + row + r)[v] = vbits_i32((distances[r] <= mu0) & visible);
            }
        }
}

/* Looks up the kernels of a row that has been evaluated, and returns the sum of their squares. */
INLINE int64_t look_up(const kaf_filter *f, int64_t row) {
    const kernel_entry *table = f->kernel_table;
    const uint32_t *restrict indices = (uint32_t *)indices_of(f, row);
    lane *restrict kernels = kernels_of(f, row);
    int64_t norm = 0;
    for (int j = 0, size = f->now.size; j < size; j += 4)
        UNROLL for (int i = j; i < j + 4; i++) {
            kernels[i] = table[indices[i]].kernel;
            norm += table[indices[i]].norm;
        }
    return norm;
}

static void describe_entry(kaf_filter *f, int entry) { (void)f, (void)entry; }

static void round_kernels(kaf_filter *f, int64_t row, int count) {
    round_to_levels(f, row, count, 1 << f->format.kernel_fraction, 1);
}
