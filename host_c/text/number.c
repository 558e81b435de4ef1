/* Numbers with more digits than a double holds. As in Eisel and Lemire's method, one wide product with a
   power of ten settles nearly all of them, and strtod takes those that lie too near a tie. */
#include "number.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_POWER = 280, MAX_DIGITS = 800, LIMBS = 4 };

/* 10^q is a little over bits * 2^shift, at index MAX_POWER + q. The top bit is set. */
static struct {
    uint64_t bits;
    int shift;
} tens[2 * MAX_POWER + 1];

static void tabulate(int direction) {
    uint32_t limb[LIMBS + 1] = {[LIMBS - 1] = 1u << 31}; /* least significant first */
    int shift = -63;
    for (int q = 0; q <= MAX_POWER; q++) {
        tens[MAX_POWER + direction * q].bits = (uint64_t)limb[LIMBS - 1] << 32 | limb[LIMBS - 2];
        tens[MAX_POWER + direction * q].shift = shift;
        uint64_t carry = 0;
        for (int i = 0; i <= LIMBS; i++, carry >>= 32) /* a tenth is 16 / 10 / 2^4 */
            limb[i] = carry += (uint64_t)limb[i] * (direction > 0 ? 10 : 16);
        if (direction < 0) {
            shift -= 4;
            for (int i = LIMBS; i >= 0; i--, carry %= 10) limb[i] = (carry = carry << 32 | limb[i]) / 10;
        }
        for (; limb[LIMBS]; limb[LIMBS] >>= 1, shift++)
            for (int i = 0; i < LIMBS; i++) limb[i] = limb[i] >> 1 | limb[i + 1] << 31;
    }
}

__attribute__((constructor)) static void tabulate_tens(void) {
    tabulate(1);
    tabulate(-1);
}

/* The top half of a * b, less up to 2. */
static uint64_t high_product(uint64_t a, uint64_t b) {
    uint64_t a1 = a >> 32, a0 = (uint32_t)a, b1 = b >> 32, b0 = (uint32_t)b;
    return a1 * b1 + (a1 * b0 >> 32) + (a0 * b1 >> 32);
}

static double by_strtod(const char *first, const char *last, int exponent) {
    char text[MAX_DIGITS + 16], *end = text; /* with no mark in it, so the locale has no say */
    for (; first < last; first++)
        if (is_digit(*first)) *end++ = *first;
    snprintf(end, 16, "e%d", exponent);
    return strtod(text, NULL);
}

double kaf_text_round_decimal(const char *first, const char *last, int digits, uint64_t mantissa,
                              int exponent) {
    if (digits > MAX_DIGITS) return NAN;
    for (const char *p = first; digits > MAX_EXACT_DIGITS && (*p == '0' || !is_digit(*p)); p++)
        digits -= *p == '0';
    if (digits > MAX_EXACT_DIGITS || abs(exponent) > MAX_POWER) return by_strtod(first, last, exponent);
    if (mantissa == 0) return 0;

    int zeros = __builtin_clzll(mantissa);
    uint64_t product = high_product(mantissa << zeros, tens[MAX_POWER + exponent].bits);
    int dropped = 10 + (int)(product >> 63);
    uint64_t half = 1ull << (dropped - 1), rest = product & (2 * half - 1);
    if (half - rest <= 4) return by_strtod(first, last, exponent); /* the product is short by under 5 */

    int binary_exponent = tens[MAX_POWER + exponent].shift + 64 - zeros + dropped;
    /* The leading bit adds one to the exponent field, and so does a carry out of the rounding. */
    uint64_t bits = ((uint64_t)(binary_exponent + 1074) << 52) + (product >> dropped) + (rest > half);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
