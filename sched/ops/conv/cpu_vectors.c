#include "ops/conv/cpu_vectors.h"

#include <string.h>

#include "core/integer.h"
#include "ops/isa_variants.h"

/* Standard C modes forbid fusing a multiply and an add, which is half the machine's speed. */
#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast")
#endif

#define UNROLL _Pragma("GCC unroll 8")

#define NAME(name) name##_portable
#define TARGET
#define LANES 4
#define ROWS 4
#define BLOCK_VECTORS 2
#include "ops/conv/cpu_vectors.inc"

#ifdef __x86_64__
#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define ROWS 4
#define BLOCK_VECTORS 2
#include "ops/conv/cpu_vectors.inc"

#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f")))
#define LANES 16
#define ROWS 8
#define BLOCK_VECTORS 4
#include "ops/conv/cpu_vectors.inc"
#endif

const ts_conv_vectors *ts_conv_vectors_best(void)
{
#ifdef __x86_64__
    if (ts_cpu_isa() == TS_ISA_AVX512)
        return &vectors_avx512;
    if (ts_cpu_isa() == TS_ISA_AVX2)
        return &vectors_avx2;
#endif
    return &vectors_portable;
}
