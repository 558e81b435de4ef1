/* The SVM core's formats, as in pynq_kaf/cores/svm.py, and the loops that are compiled for each ISA. */
#ifndef KAF_SVM_CORE_H
#define KAF_SVM_CORE_H

#include <stdbool.h>
#include <string.h>

#include "isa.h"
#include "kaf.h"

enum {
    KERNEL_FRACTION = 33,
    GRADIENT_BITS = 48,
    TABLE_BITS = 10,
    DIGIT_BITS = 24,
    LOG_FRACTION = 6,
    MAX_FEATURES = 1024,
    MAX_ROWS = 8192,
};
#define KERNEL_ONE (INT64_C(1) << KERNEL_FRACTION)

/* The worst violators: the largest gradient that can rise and the smallest that can fall, or -1. */
typedef struct {
    int rising, falling;
    bool overflow;
} core_selection;

typedef struct {
    /* Writes the kernel values of one query against every sample. Returns whether any saturated. */
    bool (*row)(const kaf_core *core, const double *query, int64_t *values);
    /* Turns dot products or squared distances into kernel values, in place, with the same result. */
    bool (*function)(const kaf_core *core, int64_t *values, int count);
    /* Takes (digit << place) * (row_i - row_j) from the gradients, and selects. */
    core_selection (*sweep)(const kaf_core *core, const int64_t *row_i, const int64_t *row_j, int64_t digit,
                            int place);
    /* The partner of variable i that promises the largest gain. */
    int (*partner)(const kaf_core *core, int i, const int64_t *row_i);
    /* sum(position * values) + intercept, rounded once, or INT64_MIN. */
    int64_t (*decision)(const kaf_core *core, const int64_t *values, int64_t intercept);
} core_loops;
ISA_DECLARE(const core_loops, kaf_core_loops);

/* 64 times the position of the leading one, plus the six bits below it, for 0 < value < 2^52. Those are
   the top bits of a double, which the bit pattern of 2^52 + value yields without a conversion. */
static inline int64_t coarse_log(int64_t value) {
    union { int64_t bits; double real; } as = {value | INT64_C(0x433) << 52};
    as.real -= 0x1p52;
    return (int64_t)((uint64_t)as.bits >> (52 - LOG_FRACTION)) - (1023 << LOG_FRACTION);
}

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

#endif
