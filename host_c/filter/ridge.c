/* Ridge regression for a filter's warm start. LAPACK would start threads for these small systems, which made
   the automatic choice of parameters ten times slower on a busy machine. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kaf.h"

#define ROUNDS 3
#define WELL_DETERMINED 0.75 /* the share of the weights that the evidence rule takes the rows to fix */

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static void subtract_multiple(double *restrict from, const double *restrict row, double factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) from[i] -= factor * row[i];
}

/* Solves in place by Gaussian elimination on the upper triangle of a positive definite matrix. */
static void solve(double *matrix, double *vector, int64_t size) {
    for (int64_t i = 0; i < size; i++)
        for (int64_t j = i + 1; j < size; j++) {
            double factor = matrix[i * size + j] / matrix[i * size + i];
            subtract_multiple(matrix + j * size + j, matrix + i * size + j, factor, size - j);
            vector[j] -= factor * vector[i];
        }
    for (int64_t i = size - 1; i >= 0; i--) {
        const double *diagonal = matrix + i * size + i;
        vector[i] = (vector[i] - dot(diagonal + 1, vector + i + 1, size - i - 1)) / *diagonal;
    }
}

_Bool kaf_ridge_regression(const double *x, const double *y, int64_t rows, int64_t size, double least,
                           double *weights) {
    double *gram = calloc((size_t)(2 * size + 1), size * sizeof *gram);
    if (!gram) return 0;
    double *work = gram + size * size, *moments = work + size * size;
    for (const double *row = x, *target = y; target < y + rows; row += size, target++) {
        subtract_multiple(moments, row, -*target, size);
        for (int64_t i = 0; i < size; i++) subtract_multiple(gram + i * size + i, row + i, -row[i], size - i);
    }
    double ridge = least, energy = dot(y, y, rows);
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(work, gram, size * size * sizeof *work);
        memcpy(weights, moments, size * sizeof *weights);
        for (int64_t i = 0; i < size; i++) work[i * size + i] += ridge;
        solve(work, weights, size);
        double length = dot(weights, weights, size);
        double noise = (energy - dot(weights, moments, size) - ridge * length) / rows;
        double next = length > 0 ? fmax(least, WELL_DETERMINED * size * noise / length) : ridge;
        if (next == ridge) break;
        ridge = next;
    }
    free(gram);
    return 1;
}
