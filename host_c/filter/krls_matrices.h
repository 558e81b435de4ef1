/* The vectors and symmetric matrices of both kinds of KRLS. The kernel matrix is too ill-conditioned for float32,
   so only the float64 arithmetic has them. */

INLINE double *scratch_row(const kaf_filter *f, int row) { return matrix_row(f, SCRATCH, row); }

static double dot(const kaf_filter *f, const double *a, const double *b) {
    vlane sum = {0};
    for (int v = 0; v < entry_vectors(f); v++) sum = vfma(((vlane *)a)[v], ((vlane *)b)[v], sum);
    return vsum(sum);
}

static void add_multiple(const kaf_filter *f, double *to, double factor, const double *from) {
    for (int v = 0, vectors = entry_vectors(f); v < vectors; v++)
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
    evaluate_points(f, x, f->plain_places, 0, 1, 0, entry_vectors(f));
    return kernels_of(f, 0);
}

INLINE double clipped(const kaf_filter *f, int output, double error) {
    return fabs(error) > f->real.clips[output] ? copysign(f->real.clips[output], error) : error;
}

/* Appends -1 to a product of `multiply`, for the entry that has just been added. */
static void extend_mixture(const kaf_filter *f, double *mixture) {
    const int entry = f->now.size - 1;
    for (int j = entry; j < (entry / BLOCK + 1) * BLOCK; j++) mixture[j] = j == entry ? -1 : 0;
}
