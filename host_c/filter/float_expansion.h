/* Floating point: a cheaper form of the Gaussian kernel, for entries near the origin.

   Let u and c be a row and a centre, less the origin and times sqrt(2 gamma log2(e)). The kernel's exponent is
   then u.c - |u|^2 / 2 - |c|^2 / 2. Winograd's inner product takes two features with one multiplication,
   (u0 + c1) (u1 + c0), and what that adds goes into the terms that belong to u alone and c alone. Those terms
   cancel, so a centre takes this form only while its own is below NEAR. The others keep the differences. */

enum { WIDEST = VECTOR_REGISTERS / 8 }; /* vectors of entries in a tile, whose sums take half the registers */

/* A mu0 close to 1 needs the kernel of a repeated row to be exactly 1. KRLS magnifies any error. */
INLINE bool can_expand(const kaf_filter *f) {
    return !is_krls(f) && f->real.kernel == KAF_FILTER_RBF &&
           (f->schedule.closed || (f->real.mu0 > 1e-30 && f->real.mu0 < 0.999));
}

/* Several channels must be parted first, which a small dictionary does not repay for a matrix. */
INLINE bool expansion_pays(const kaf_filter *f) {
    const kaf_schedule *schedule = &f->schedule;
    return schedule->channels == 1 || schedule->taps > 1 || !schedule->max_size || schedule->max_size > 8 * LANES;
}

/* Pairs pay where additions have units of their own. There the first features go in threes, a pair and then a
   single one, which loads the adders and the multipliers equally. */
INLINE int paired_features(const kaf_filter *f) {
#ifdef __x86_64__
    return f->schedule.features / 3 * 3;
#else
    return (void)f, 0;
#endif
}

INLINE lane expansion_scale(const kaf_filter *f) { return sqrt(2 * M_LOG2E * f->real.gamma); }

/* Clamps where the kernel has long vanished, so that no square overflows. */
INLINE vlane expand(vlane features, lane origin, lane scale) {
    return vmax(vmin((features - origin) * scale, vsplat((lane)1000)), vsplat((lane)-1000));
}

/* The terms of the points in each lane, whose features lie at `places` times `step`. */
INLINE vlane own_terms(const kaf_filter *f, const lane *points, const int32_t *places, int step) {
#define FEATURE(i) vload(points + places[i] * step)
    const int paired = paired_features(f);
    vlane squares = {0};
    for (int i = 0; i < paired; i += 3) {
        const vlane pair = FEATURE(i) + FEATURE(i + 1), single = FEATURE(i + 2);
        squares = vfma(single, single, vfma(pair, pair, squares));
    }
    for (int i = paired; i < f->schedule.features; i++) squares = vfma(FEATURE(i), FEATURE(i), squares);
    return squares * (lane)-0.5;
}

INLINE vlane *expanded_of(const kaf_filter *f, int vector) {
    return (vlane *)f->array[EXPANDED] + (size_t)vector * (f->schedule.features + 1);
}

static void expand_entry(kaf_filter *f, int entry) {
    const int features = f->schedule.features;
    if (isnan(f->now.origin)) {
        f->now.origin = 0;
        for (int i = 0; i < features; i++) f->now.origin += CENTRE(f, entry, i) / features;
    }
    const lane scale = expansion_scale(f), origin = f->now.origin;
    const vlane *centres = centres_of(f, entry / LANES);
    vlane *to = expanded_of(f, entry / LANES), squares = {0};
    for (int i = 0; i < features; i++) {
        to[i] = expand(centres[i], origin, scale);
        squares = vfma(to[i], to[i], squares);
    }
    to[features] = own_terms(f, (lane *)to, f->plain_places, LANES);
    set_bit(f->array[FAR], entry, !(squares[entry % LANES] / 2 < NEAR));
}

/* Expanded, each channel lies alone, with each row's feature just before the last row's. */
static void expand_chunk(kaf_filter *f) {
    const int count = f->chunk_length, channels = f->schedule.channels;
    const int samples = count + f->parts[KERNEL_PART].ages - 1;
    const lane scale = expansion_scale(f), origin = f->now.origin, *x = features_of(f, count - 1);
    lane *u = (lane *)f->expanded_features + TILE, *terms = (lane *)f->row_terms + TILE;
    for (int channel = 0; channel < channels; channel++) {
        lane *restrict plane = u + (size_t)channel * expanded_plane(f);
        if (channels == 2)
            for (int i = 0; i < samples; i++) plane[i] = x[2 * i + channel];
        else if (channels > 2)
            for (int i = 0; i < samples; i++) plane[i] = x[i * channels + channel];
        const lane *from = channels > 1 ? plane : x;
        for (int i = 0; i < samples; i += LANES) vstore(plane + i, expand(vload(from + i), origin, scale));
    }
    for (int i = 0; i < count; i += LANES) vstore(terms + i, own_terms(f, u + i, f->expanded_places, 1));
    f->chunk_expanded = true;
}

/* Adds one feature, or a pair, to the exponents of TILE rows. The entries' vectors lie `stride` apart. */
INLINE void add_feature(vlane sum[][TILE], const lane *u, const vlane *centres, ptrdiff_t stride, const int width) {
    UNROLL for (int r = 0; r < TILE; r++)
        UNROLL for (int w = 0; w < width; w++) sum[w][r] = vfma(vsplat(u[-r]), centres[w * stride], sum[w][r]);
}

INLINE void add_pair(vlane sum[][TILE], const lane *u, const lane *next, const vlane *centres, ptrdiff_t stride,
                     const int width) {
    UNROLL for (int r = 0; r < TILE; r++)
        UNROLL for (int w = 0; w < width; w++)
            sum[w][r] = vfma(u[-r] + centres[w * stride + 1], next[-r] + centres[w * stride], sum[w][r]);
}

/* Rows of the chunk against `width` vectors of entries. A masked entry's own term is minus infinity. */
INLINE void evaluate_expanded_vectors(const kaf_filter *f, int first, int count, int v, const int width) {
    const ptrdiff_t features = f->schedule.features, stride = features + 1, linear = linear_vectors(f);
    const vlane *centres = expanded_of(f, v), *singles = centres + paired_features(f), *end = centres + features;
    const lane *u = (lane *)f->expanded_features + TILE + f->chunk_length - 1 - first;
    const lane *row_terms = (lane *)f->row_terms + TILE + f->chunk_length - 1 - first, mu0 = f->real.mu0;
    void *const *kernels = rows_of(f, VALUES), *const *hits = is_open(f) ? rows_of(f, HITS) : NULL;
    vlane terms[WIDEST];
    UNROLL for (int w = 0; w < width; w++)
        terms[w] = vselect(*visible_of(f, v + w), end[w * stride], vsplat((lane)-INFINITY));
    for (ptrdiff_t row = 0; row < count; row += TILE) {
        vlane sum[WIDEST][TILE];
        UNROLL for (int r = 0; r < TILE; r++)
            UNROLL for (int w = 0; w < width; w++) sum[w][r] = terms[w] + row_terms[-row - r];
        const lane *x = u - row;
        const int32_t *place = f->expanded_places;
        const vlane *centre = centres;
        for (; centre < singles; centre += 3, place += 3) {
            add_feature(sum, x + place[2], centre + 2, stride, width);
            add_pair(sum, x + place[0], x + place[1], centre, stride, width);
        }
        for (; centre < end; centre++, place++) add_feature(sum, x + *place, centre, stride, width);
        UNROLL for (int r = 0; r < TILE; r++) {
            vlane *to = (vlane *)kernels[row + r] + linear + v;
            UNROLL for (int w = 0; w < width; w++) to[w] = sum[w][r] = vexp2(sum[w][r]);
        }
        if (!hits) continue;
        UNROLL for (int r = 0; r < TILE; r++) {
            vector_bits *to = (vector_bits *)hits[row + r] + v;
            UNROLL for (int w = 0; w < width; w++) to[w] = vbits_at_least(sum[w][r], vsplat(mu0));
        }
    }
}

static void evaluate_expanded(kaf_filter *f, int first, int count, int v, int end) {
    if (!f->chunk_expanded) expand_chunk(f);
    for (; v + WIDEST <= end; v += WIDEST) evaluate_expanded_vectors(f, first, count, v, WIDEST);
    if (WIDEST > 3 && end - v == 3) evaluate_expanded_vectors(f, first, count, v, 3);
    if (WIDEST > 2 && end - v == 2) evaluate_expanded_vectors(f, first, count, v, 2);
    if (end - v == 1) evaluate_expanded_vectors(f, first, count, v, 1);
}
