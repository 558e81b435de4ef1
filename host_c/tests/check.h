/* What the C tests and the benchmark share. */
#ifndef KAF_CHECK_H
#define KAF_CHECK_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kaf.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_NEAR(value, expected, tolerance) check_near(value, expected, tolerance, __FILE__, __LINE__)

static inline void check(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: with %s, this is false: %s\n", file, line, kaf_isa_name(), text);
    exit(1);
}

static inline void check_near(double value, double expected, double tolerance, const char *file, int line) {
    if (fabs(value - expected) <= tolerance) return;
    char text[100];
    snprintf(text, sizeof text, "%.12g is within %g of %.12g", value, tolerance, expected);
    check(false, text, file, line);
}

/* A number below `limit`, the same on every machine. */
static inline int draw(uint32_t *seed, int limit) {
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 8) % limit;
}

/* A noisy tone within +-2 whose level drifts. It is made in integers, so every machine has the same samples. */
static inline void make_signal(float *signal, int length, uint32_t seed) {
    for (int i = 0, sine = 0, cosine = 4096; i < length; i++) {
        sine += cosine * 3 / 8;
        cosine -= sine * 3 / 8;
        signal[i] = (sine + abs(i * 8 % 4096 - 2048) + draw(&seed, 512)) / 4096.0f;
    }
}

/* FNV-1a. The integer models print theirs, and the Makefile compares them across machines. */
#define EMPTY_DIGEST UINT32_C(2166136261)
static inline uint32_t digest(uint32_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 16777619;
    return hash;
}

/* cores.c: filter cores for signals within +-2, with gamma = 1 / log2(e), eta = 1 / 16, eps = 1 / 16 and
   mu0 = 2 ** -0.125. */
extern const kaf_coarse_levels coarse_levels;
kaf_filter *new_core(const kaf_schedule *, bool wide);
kaf_float_settings settings_of_core(void);

void test_known_answers(void);
void test_schedules(void);
void test_svm(void);

#endif
