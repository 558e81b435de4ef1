/* Floating point: a cheaper form of the Gaussian kernel, for entries near the origin.

   Let u and c be a row and a centre, less the origin and times sqrt(2 gamma log2(e)). The kernel's exponent is
   then u.c - |u|^2 / 2 - |c|^2 / 2. Winograd's inner product takes two features with one multiplication,
   (u0 + c1) (u1 + c0), and what that adds goes into the terms that belong to u alone and c alone. Those terms
   cancel, so a centre takes this form only while its own is below NEAR. The others keep the differences. */

/* A mu0 close to 1 needs the kernel of a repeated row to be exactly 1. KRLS magnifies any error. */
INLINE bool can_expand(const kaf_filter *f) {
    return f->real.method == KAF_FILTER_KNLMS && f->real.kernel == KAF_FILTER_RBF && f->real.mu0 > 1e-30 &&
           f->real.mu0 < 0.999;
}

/* Pairs pay where additions have units of their own. Single features keep the multipliers busy meanwhile. */
INLINE int pairs_of(const kaf_filter *f) {
#ifdef __x86_64__
    return f->schedule.features / 2;
#else
    return (void)f, 0;
#endif
}

INLINE lane expansion_scale(const kaf_filter *f) { return sqrt(2 * M_LOG2E * f->real.gamma); }

/* The terms of `count` points that lie `step` apart. */
INLINE void own_terms(const kaf_filter *f, const lane *points, const ptrdiff_t step, const ptrdiff_t feature_step,
                      int count, lane *restrict terms) {
    const int pairs = pairs_of(f);
    for (int n = 0; n < count; n++) terms[n] = 0;
    for (int i = 0; i < f->schedule.features; i += i < 2 * pairs ? 2 : 1) {
        const lane *first = points + i * feature_step, *second = first + feature_step;
        for (int n = 0; n < count; n++) {
            const lane sum = i < 2 * pairs ? first[n * step] + second[n * step] : first[n * step];
            terms[n] = fused(sum * (lane)-0.5, sum, terms[n]);
        }
    }
}

static void expand_entry(kaf_filter *f, int entry) {
    const int features = f->schedule.features;
    if (isnan(f->now.origin)) {
        f->now.origin = 0;
        for (int i = 0; i < features; i++) f->now.origin += CENTRE(f, entry, i) / features;
    }
    const lane scale = expansion_scale(f), origin = f->now.origin;
    const lane *centre = (lane *)centres_of(f, entry / LANES) + entry % LANES;
    lane *to = (lane *)f->array[EXPANDED] + (size_t)(entry / LANES) * (features + 1) * LANES + entry % LANES, square = 0;
    for (int i = 0; i < features; i++) {
        to[i * LANES] = (centre[i * LANES] - origin) * scale;
        square += to[i * LANES] * to[i * LANES];
    }
    own_terms(f, to, 0, LANES, 1, &to[features * LANES]);
    set_bit(f->array[FAR], entry, !(square / 2 < NEAR));
}

/* Features are clamped where the kernel has long vanished, so that no square overflows. */
static void expand_chunk(kaf_filter *f) {
    const int count = f->chunk_length, features = f->schedule.features, signal = f->feature_step < 0;
    const int first = signal ? TILE : 0, end = first + (signal ? count + features - 1 : count * features);
    const lane scale = expansion_scale(f), origin = f->now.origin, *x = f->features, far = 1000;
    lane *u = f->expanded_features;
    for (int i = first; i < end; i += LANES) vstore(u + i, vmax(vmin((vload(x + i) - origin) * scale, vsplat(far)), vsplat(-far)));
    if (signal) own_terms(f, u + TILE, 1, 1, count, (lane *)f->row_terms + TILE);
    else own_terms(f, u, features, 1, count, f->row_terms);
    f->chunk_expanded = true;
}
