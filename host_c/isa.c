#include "isa.h"

#include <stdlib.h>
#include <string.h>

#include "kaf.h"

#ifdef __x86_64__
static const char *const names[] = {"sse2", "avx2", "avx512"};
#else
static const char *const names[] = {"neon"};
#endif

static isa_level level = ISA_BASE;

__attribute__((constructor)) static void detect(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) level = ISA_AVX2;
    if (level == ISA_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        level = ISA_AVX512;
#endif
    const char *wanted = getenv("PYNQ_KAF_ISA");
    for (isa_level lower = ISA_BASE; wanted && lower < level; lower++)
        if (!strcmp(wanted, names[lower])) level = lower;
}

isa_level kaf_isa_level(void) { return level; }

const char *kaf_isa_name(void) { return names[level]; }
