/* Vectors of KAF_VECTOR_BYTES bytes, for the *_simd.c files (see isa.h). Arithmetic, comparisons, shifts and
   v[i] are the compiler's own; this adds what its vector extensions lack. The v* macros take vf32 or vf64. */
#ifndef KAF_SIMD_H
#define KAF_SIMD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define VECTOR(type) type __attribute__((vector_size(KAF_VECTOR_BYTES), may_alias))

typedef VECTOR(float) vf32;
typedef VECTOR(double) vf64;
typedef VECTOR(int32_t) vi32; /* also a comparison of vf32: -1 where true */
typedef VECTOR(int64_t) vi64; /* and of vf64 */
typedef VECTOR(uint32_t) vu32;
typedef VECTOR(uint64_t) vu64;
typedef VECTOR(long long) x86_integers;
enum { LANES_32 = KAF_VECTOR_BYTES / 4, LANES_64 = KAF_VECTOR_BYTES / 8 };

#if KAF_VECTOR_BYTES == 64 || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#if KAF_VECTOR_BYTES == 64
#define X86(name) _mm512_##name
#elif KAF_VECTOR_BYTES == 32
#define X86(name) _mm256_##name
#elif defined(__x86_64__)
#define X86(name) _mm_##name
#endif

/* For S in f32, f64, i32 and i64: vload_S and vstore_S, at any alignment, vsplat_S, and vselect_S. */
#define SIMD_BASICS(S, scalar, mask)                                                    \
    typedef v##S unaligned_##S __attribute__((aligned(sizeof(scalar))));                \
    INLINE v##S vload_##S(const scalar *from) { return *(const unaligned_##S *)from; } \
    INLINE void vstore_##S(scalar *to, v##S v) { *(unaligned_##S *)to = v; }           \
    INLINE v##S vsplat_##S(scalar value) { return value - (v##S){0}; }                 \
    INLINE v##S vselect_##S(mask where, v##S yes, v##S no) {                           \
        return (v##S)((where & (mask)yes) | (~where & (mask)no));                      \
    }
SIMD_BASICS(f32, float, vi32)
SIMD_BASICS(f64, double, vi64)
SIMD_BASICS(i32, int32_t, vi32)
SIMD_BASICS(i64, int64_t, vi64)

#define BY_FLOAT(name, v) _Generic((v), vf32: name##_f32, vf64: name##_f64)
#define BY_TYPE(name, v) _Generic((v), vf32: name##_f32, vf64: name##_f64, vi32: name##_i32, vi64: name##_i64)
#define vload(from) \
    _Generic(*(from), float: vload_f32, double: vload_f64, int32_t: vload_i32, int64_t: vload_i64)(from)
#define vsplat(x) _Generic((x), float: vsplat_f32, double: vsplat_f64, int32_t: vsplat_i32, int64_t: vsplat_i64)(x)
#define vstore(to, v) BY_TYPE(vstore, v)(to, v)
#define vselect(where, yes, no) BY_TYPE(vselect, yes)(where, yes, no)
#define vmin(a, b) BY_TYPE(vmin_of, a)(a, b) /* of a NaN, either operand */
#define vmax(a, b) BY_TYPE(vmax_of, a)(a, b)
#define vsum(v) BY_TYPE(vsum, v)(v)
#define vabs(v) BY_FLOAT(vabs_of, v)(v)
#define vfma(a, b, c) BY_FLOAT(vfma_of, a)(a, b, c) /* a * b + c, fused where the CPU can */
#define vexp2(v) BY_FLOAT(vexp2, v)(v)
#define vany(mask) vany_i32((vi32)(mask))

#define SIMD_ORDER(S, smaller, larger)                            \
    INLINE v##S vmin_of_##S(v##S a, v##S b) { return (v##S)smaller; } \
    INLINE v##S vmax_of_##S(v##S a, v##S b) { return (v##S)larger; }
#define SIMD_ORDER_BY_SELECT(S) SIMD_ORDER(S, vselect_##S(a < b, a, b), vselect_##S(a > b, a, b))
#ifdef X86
SIMD_ORDER(f32, X86(min_ps)(a, b), X86(max_ps)(a, b))
SIMD_ORDER(f64, X86(min_pd)(a, b), X86(max_pd)(a, b))
#else
SIMD_ORDER(f32, vminq_f32(a, b), vmaxq_f32(a, b))
SIMD_ORDER_BY_SELECT(f64)
#endif
#if KAF_VECTOR_BYTES > 16
SIMD_ORDER(i32, X86(min_epi32)((x86_integers)a, (x86_integers)b), X86(max_epi32)((x86_integers)a, (x86_integers)b))
#elif defined(X86)
SIMD_ORDER_BY_SELECT(i32)
#else
SIMD_ORDER(i32, vminq_s32(a, b), vmaxq_s32(a, b))
#endif
SIMD_ORDER_BY_SELECT(i64)

INLINE vf32 vabs_of_f32(vf32 v) { return (vf32)((vi32)v & INT32_MAX); }
INLINE vf64 vabs_of_f64(vf64 v) { return (vf64)((vi64)v & INT64_MAX); }

#ifdef __FMA__
INLINE vf32 vfma_of_f32(vf32 a, vf32 b, vf32 c) { return X86(fmadd_ps)(a, b, c); }
INLINE vf64 vfma_of_f64(vf64 a, vf64 b, vf64 c) { return X86(fmadd_pd)(a, b, c); }
#elif defined(__aarch64__)
INLINE vf32 vfma_of_f32(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf64 vfma_of_f64(vf64 a, vf64 b, vf64 c) { return vfmaq_f64(c, a, b); }
#else
INLINE vf32 vfma_of_f32(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf64 vfma_of_f64(vf64 a, vf64 b, vf64 c) { return a * b + c; }
#endif

/* vfma for scalars. */
#if defined(__FMA__) || defined(__aarch64__)
#define fused(a, b, c) _Generic((a), float: __builtin_fmaf, double: __builtin_fma)(a, b, c)
#else
#define fused(a, b, c) ((a) * (b) + (c))
#endif

/* The index of each lane. */
INLINE vi32 vlanes_i32(void) {
    return vload_i32((const int32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
}
INLINE vi64 vlanes_i64(void) { return vload_i64((const int64_t[]){0, 1, 2, 3, 4, 5, 6, 7}); }

/* vtotal_S has the sum of the lanes in every lane. */
#define SIMD_SUM(S, scalar, bits)                                                                          \
    INLINE v##S vtotal_##S(v##S v) {                                                                       \
        UNROLL for (int step = 1; step < LANES_##bits; step *= 2) v += __builtin_shuffle(v, vlanes_i##bits() ^ step); \
        return v;                                                                                          \
    }                                                                                                      \
    INLINE scalar vsum_##S(v##S v) { return vtotal_##S(v)[0]; }
SIMD_SUM(f32, float, 32)
SIMD_SUM(f64, double, 64)
SIMD_SUM(i32, int32_t, 32)
SIMD_SUM(i64, int64_t, 64)

/* out[i] = vsum(v[i]) for four vectors, bit for bit, with less than half the shuffles. */
#define vsum4(out, v) BY_FLOAT(vsum4, (v)[0])(out, v)
#define SIMD_ADD_PAIRS(a, b, first) (__builtin_shuffle(a, b, first) + __builtin_shuffle(a, b, (first) + 1))

INLINE void vsum4_f32(float *out, const vf32 *v) {
    const vi32 lane = vlanes_i32(), first = (lane & ~3) + (lane & 1) * 2 + (lane & 2) * (LANES_32 / 2);
    const vf32 low = SIMD_ADD_PAIRS(v[0], v[1], first), high = SIMD_ADD_PAIRS(v[2], v[3], first);
    vf32 sums = SIMD_ADD_PAIRS(low, high, first);
    UNROLL for (int step = 4; step < LANES_32; step *= 2) sums += __builtin_shuffle(sums, lane ^ step);
    __builtin_memcpy(out, &sums, 4 * sizeof *out);
}

INLINE void vsum4_f64(double *out, const vf64 *v) {
    const vi64 lane = vlanes_i64(), first = (lane & ~1) + (lane & 1) * (int)LANES_64;
    const vi64 own = lane + (lane & 2) * (LANES_64 / 2);
    vf64 sums[] = {SIMD_ADD_PAIRS(v[0], v[1], first), SIMD_ADD_PAIRS(v[2], v[3], first)};
    if (LANES_64 > 2) sums[0] = __builtin_shuffle(sums[0], sums[1], own) + __builtin_shuffle(sums[0], sums[1], own ^ 2);
    if (LANES_64 > 4) sums[0] += __builtin_shuffle(sums[0], lane ^ 4);
    __builtin_memcpy(out, sums, 4 * sizeof *out);
}

/* Bit i is set where a[i] >= b[i]. */
#define vbits_at_least(a, b) BY_FLOAT(vbits_at_least, a)(a, b)
#if KAF_VECTOR_BYTES == 64
INLINE unsigned vbits_at_least_f32(vf32 a, vf32 b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
INLINE unsigned vbits_at_least_f64(vf64 a, vf64 b) { return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ); }
INLINE unsigned vbits_i32(vi32 mask) { return _mm512_movepi32_mask((__m512i)mask); }
#elif defined(X86)
INLINE unsigned vbits_i32(vi32 mask) { return X86(movemask_ps)((vf32)mask); }
INLINE unsigned vbits_at_least_f32(vf32 a, vf32 b) { return vbits_i32(a >= b); }
INLINE unsigned vbits_at_least_f64(vf64 a, vf64 b) { return X86(movemask_pd)((vf64)(a >= b)); }
#else
INLINE unsigned vbits_i32(vi32 mask) { return vsum_i32(mask & (1 << vlanes_i32())); }
INLINE unsigned vbits_at_least_f32(vf32 a, vf32 b) { return vbits_i32(a >= b); }
INLINE unsigned vbits_at_least_f64(vf64 a, vf64 b) { return (a[0] >= b[0]) | (a[1] >= b[1]) << 1; }
#endif

/* vload_wide reads LANES_64 values, and vmul_narrow multiplies lanes whose values fit 32 signed bits. */
#if KAF_VECTOR_BYTES == 64
INLINE vi64 vload_wide(const int32_t *from) { return (vi64)_mm512_cvtepi32_epi64(_mm256_loadu_si256((void *)from)); }
#elif KAF_VECTOR_BYTES == 32
INLINE vi64 vload_wide(const int32_t *from) { return (vi64)_mm256_cvtepi32_epi64(_mm_loadu_si128((void *)from)); }
#else
INLINE vi64 vload_wide(const int32_t *from) { return (vi64){from[0], from[1]}; }
#endif
#if KAF_VECTOR_BYTES > 16
INLINE vi64 vmul_narrow(vi64 a, vi64 b) { return (vi64)X86(mul_epi32)((x86_integers)a, (x86_integers)b); }
#elif defined(X86)
INLINE vi64 vmul_narrow(vi64 a, vi64 b) { return (vi64)((vu64)a * (vu64)b); }
#else
INLINE vi64 vmul_narrow(vi64 a, vi64 b) { return vmull_s32(vmovn_s64(a), vmovn_s64(b)); }
#endif

INLINE bool vany_i32(vi32 mask) {
#if KAF_VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(X86)
    return X86(movemask_ps)((vf32)mask);
#else
    return ((vi64)mask)[0] | ((vi64)mask)[1];
#endif
}

/* 2 ** x for x from -infinity to the type's largest exponent, within 2 units in the last place, and exactly 1
   at 0. Results below the normal range may come out as 0. The polynomials are minimax fits. */
#define SIMD_HORNER(S, x, ...)                                                                    \
    ({                                                                                            \
        const __typeof__(x[0]) terms[] = {__VA_ARGS__};                                           \
        v##S sum = vsplat_##S(terms[0]);                                                          \
        UNROLL for (unsigned i = 1; i < sizeof terms / sizeof *terms; i++)                        \
            sum = vfma_of_##S(sum, x, vsplat_##S(terms[i]));                                         \
        sum;                                                                                      \
    })

#if KAF_VECTOR_BYTES == 64
/* The fraction's top bits pick a power from a table of two vectors, which leaves a short polynomial. */
#define SIMD_EXP2(S, kind, scalar, bits, magic, ...)                                                      \
    INLINE v##S vexp2_##S(v##S x) {                                                                       \
        enum { DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC, STEPS = 1 << bits };                     \
        scalar table[STEPS];                                                                              \
        _Pragma("GCC unroll 32") for (int i = 0; i < STEPS; i++) table[i] = __builtin_exp2(1.0 * i / STEPS); \
        const x86_integers index = (x86_integers)_mm512_add_round_##kind(x, vsplat_##S(magic / STEPS), DOWN); \
        const v##S power = _mm512_permutex2var_##kind(vload_##S(table), index, vload_##S(table + STEPS / 2)); \
        const v##S rest = _mm512_reduce_##kind(x, bits << 4 | DOWN);                                      \
        return _mm512_scalef_##kind(vfma_of_##S(power * rest, SIMD_HORNER(S, rest, __VA_ARGS__), power), x); \
    }
SIMD_EXP2(f32, ps, float, 5, 0x1.8p23f, 0.242652693f, 0.693123732f)
SIMD_EXP2(f64, pd, double, 4, 0x1.8p52, 0.00015736280342459755, 0.0013330742288224292, 0.0096181408028161,
          0.055504108419549524, 0.24022650696146317, 0.6931471805599377)
#else
/* Adding `magic` rounds x, and leaves the result in the low bits, from where a shift makes it an exponent. */
#if KAF_VECTOR_BYTES == 32
/* Here x is rounded to eighths, which pick a power from a table. The table allows for their being shifted too. */
INLINE vf32 vexp2_f32(vf32 x) {
    const float magic = 0x1.8p20f;
    float table[8];
    UNROLL for (int i = 0; i < 8; i++) table[i] = __builtin_exp2(i / 8.0);
    x = vmax_of_f32(vsplat_f32(-127), x);
    const vf32 eighths = x + magic, rest = x - (eighths - magic);
    const vu32 powers = (vu32)vload_f32(table) - ((vu32)vlanes_i32() << 20);
    const vf32 power = (vf32)(__builtin_shuffle(powers, (vu32)eighths) + ((vu32)eighths << 20));
    return vfma_of_f32(power * rest, SIMD_HORNER(f32, rest, 0.0554962218f, 0.24025763f, 0.693147214f), power);
}
#else
INLINE vf32 vexp2_f32(vf32 x) {
    const float magic = 0x1.8p23f + 127;
    x = vmax_of_f32(vsplat_f32(-127), x);
    vf32 whole = x + magic, fraction = x - (whole - magic);
    return SIMD_HORNER(f32, fraction, 0.00132647269f, 0.00967151266f, 0.0555073374f, 0.240222421f, 0.693146978f, 1) *
           (vf32)((vu32)whole << 23);
}
#endif

INLINE vf64 vexp2_f64(vf64 x) {
    const double magic = 0x1.8p52 + 1023;
    x = vmax_of_f64(vsplat_f64(-1023), x);
    vf64 whole = x + magic, fraction = x - (whole - magic);
    return SIMD_HORNER(f64, fraction, 7.038180564746616e-09, 1.0208323032271447e-07, 1.3215653588484554e-06,
                       1.5252659427508132e-05, 0.00015403529994261083, 0.0013333558225800581, 0.009618129107983122,
                       0.05550410866448182, 0.240226506959091, 0.6931471805599492, 1) *
           (vf64)((vu64)whole << 52);
}
#endif

/* Subnormal results cost some x86 CPUs over a hundred cycles each. Between these two calls they are zero. */
#ifdef X86
INLINE unsigned flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
}
INLINE void restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_subnormals(unsigned mode) { (void)mode; }
#endif

#endif
