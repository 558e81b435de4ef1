/* Run-time choice of instruction set. The Makefile compiles each *_simd.c once for each set, with KAF_ISA
   as its name and KAF_VECTOR_BYTES as its width. Such a file exports `ISA_NAME(thing)`, and its caller
   writes `ISA_DECLARE(type, thing)` once and then `ISA_PICK(thing)` for a pointer to the right copy. */
#ifndef KAF_ISA_H
#define KAF_ISA_H

typedef enum { ISA_BASE, ISA_AVX2, ISA_AVX512 } isa_level;
isa_level kaf_isa_level(void);

#define ISA_JOIN_(name, isa) name##_##isa
#define ISA_JOIN(name, isa) ISA_JOIN_(name, isa)
#define ISA_NAME(name) ISA_JOIN(name, KAF_ISA)

#ifdef __x86_64__
#define ISA_DECLARE(type, name) extern type name##_base, name##_avx2, name##_avx512
#define ISA_PICK(name) \
    (kaf_isa_level() == ISA_AVX512 ? &name##_avx512 : kaf_isa_level() == ISA_AVX2 ? &name##_avx2 : &name##_base)
#else
#define ISA_DECLARE(type, name) extern type name##_base
#define ISA_PICK(name) (&name##_base)
#endif

#endif
