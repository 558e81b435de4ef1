/* The farthest-first choice of centres, with the points across the lanes. */
#include <math.h>
#include <stdlib.h>

#include "filter.h"
#include "simd.h"

/* For each vector of points: its features, and then the distance to the nearest point that is picked. */
typedef struct {
    vf64 *table;
    int64_t vectors, features;
} cloud;

/* Returns the first of the points with the highest score, or -1 if none is above `least`. To pick the first point,
   the score is minus the distance to `point`. Later it is the distance to the nearest of those picked. */
INLINE int64_t best_point(cloud points, const double *point, const bool first, double least) {
    vf64 best = vsplat(least), *row = points.table;
    vi64 found = vsplat((int64_t)-1);
    for (int64_t v = 0; v < points.vectors; v++, row += points.features + 1) {
        vf64 distance = {0};
        for (int64_t i = 0; i < points.features; i++) distance += (row[i] - point[i]) * (row[i] - point[i]);
        vf64 *nearest = row + points.features;
        if (!first) *nearest = vmin(distance, *nearest);
        const vf64 score = first ? vselect(*nearest > 0, -distance, vsplat(least)) : *nearest;
        found = vselect(score > best, vsplat(v), found);
        best = vmax(score, best);
    }
    int64_t index = -1;
    for (int j = 0; j < LANES_64; j++) {
        const int64_t other = found[j] * LANES_64 + j;
        if (best[j] > least || (best[j] == least && other >= 0 && other < index)) least = best[j], index = other;
    }
    return index;
}

static int64_t pick(const double *x, int64_t rows, int64_t features, int64_t count, int64_t *picked) {
    cloud points = {NULL, (rows + LANES_64 - 1) / LANES_64, features};
    const uint64_t bytes = (points.vectors + 1) * (features + 1) * sizeof(vf64);
    if (bytes > PTRDIFF_MAX || !(points.table = aligned_alloc(sizeof(vf64), bytes))) return -1;
    double *mean = (double *)(points.table + points.vectors * (features + 1));
    int64_t finite_rows = 0, found = 0;
    for (int64_t i = 0; i < features; i++) mean[i] = 0;
    for (int64_t n = 0; n < points.vectors * LANES_64; n++) {
        vf64 *row = points.table + n / LANES_64 * (features + 1);
        bool finite = n < rows;
        for (int64_t i = 0; finite && i < features; i++) finite = isfinite(x[n * features + i]);
        for (int64_t i = 0; i < features; i++) mean[i] += row[i][n % LANES_64] = finite ? x[n * features + i] : 0;
        row[features][n % LANES_64] = finite ? INFINITY : 0;
        finite_rows += finite;
    }
    for (int64_t i = 0; i < features; i++) mean[i] /= finite_rows ? finite_rows : 1;
    for (int64_t next = best_point(points, mean, true, -INFINITY); next >= 0 && found < count;) {
        picked[found++] = next;
        if (found < count) next = best_point(points, x + next * features, false, 0);
    }
    free(points.table);
    return found;
}

const point_picker ISA_NAME(kaf_point_picker) = pick;
