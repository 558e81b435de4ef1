/* Decimal text to the nearest double, whatever the locale. */
#ifndef KAF_TEXT_NUMBER_H
#define KAF_TEXT_NUMBER_H

#include <math.h>
#include <stddef.h>

#include "kaf_text.h"

enum { MAX_EXACT_DIGITS = 19, MAX_EXACT_POWER = 22 };

static inline int is_digit(char c) { return (unsigned char)(c - '0') < 10; }
static inline int is_blank(char c) { return c == ' ' || c == '\t'; }

/* The digits from `first` to `last`, skipping a mark, times 10^exponent. `mantissa` is their value
   modulo 2^64. Returns NaN if they are too many. */
double kaf_text_round_decimal(const char *first, const char *last, int digits, uint64_t mantissa,
                              int exponent);

/* Reads the number at `p` and returns its end, or NULL. A mark at `limit` is no part of it. */
static inline const char *parse_number(const char *p, const char *limit, char decimal, double *value,
                                       uint8_t *style) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    static const double signs[] = {1, -1};
    int negative = *p == '-';
    p += negative | (*p == '+');
    const char *first = p;
    uint64_t mantissa = 0;
    for (; is_digit(*p); p++) mantissa = mantissa * 10 + (*p - '0');
    int whole = p - first, places = 0;
    *style = whole == 2 || whole == 3 ? KAF_TEXT_HUNDREDS : 0;
    if (*p == decimal && p < limit) {
        const char *fraction = ++p;
        for (; is_digit(*p); p++) mantissa = mantissa * 10 + (*p - '0');
        places = p - fraction;
        int like_thousands = places == 3 && whole >= 1 && whole <= 3 && *first != '0';
        *style = like_thousands ? KAF_TEXT_GROUPED : KAF_TEXT_DECIMAL;
    }
    if (whole + places == 0) return NULL;

    const char *last = p;
    int exponent = -places;
    if ((*p | 32) == 'e' || (*p | 32) == 'd') { /* Fortran writes 1.5D+03 */
        int fortran = (*p++ | 32) == 'd', down = *p == '-', has_sign = down | (*p == '+'), written = 0;
        p += has_sign;
        if (!is_digit(*p) || (fortran && !has_sign)) return NULL;
        for (; is_digit(*p); p++) written = written < 100000 ? written * 10 + (*p - '0') : written;
        exponent += down ? -written : written;
        *style = places ? KAF_TEXT_DECIMAL : 0;
    }

    double size;
    int exact = whole + places <= MAX_EXACT_DIGITS && mantissa >> 53 == 0;
    if (exact && exponent <= 0 && exponent >= -MAX_EXACT_POWER)
        size = (double)(int64_t)mantissa / powers[-exponent]; /* both are exact, so it rounds once */
    else if (isnan(size = kaf_text_round_decimal(first, last, whole + places, mantissa, exponent)))
        return NULL;
    *value = size * signs[negative];
    return p;
}

#endif
