/* Compiling a CPU loop once for each instruction set. */
#ifndef TS_OPS_ISA_VARIANTS_H
#define TS_OPS_ISA_VARIANTS_H

#include "host/cpu.h"

/* A variant's instructions reach only as far as what is inlined into it. */
#define TS_INLINED static inline __attribute__((always_inline))

#define TS_ISA_VARIANT(name, isa, attributes, parameters, arguments) \
    attributes static void name##_##isa parameters                   \
    {                                                                \
        name arguments;                                              \
    }

/* For a TS_INLINED function `name`, defines the array name_variants, indexed by ts_cpu_isa(). */
/* clang-format off */
#ifdef __x86_64__
#define TS_ISA_VARIANTS(name, parameters, arguments)                                        \
    TS_ISA_VARIANT(name, portable, , parameters, arguments)                                 \
    TS_ISA_VARIANT(name, avx2, __attribute__((target("avx2,fma"))), parameters, arguments)  \
    TS_ISA_VARIANT(name, avx512, __attribute__((target("avx512f"))), parameters, arguments) \
    static __typeof__(name) *const name##_variants[] = { name##_portable, name##_avx2, name##_avx512 }
#else
#define TS_ISA_VARIANTS(name, parameters, arguments)        \
    TS_ISA_VARIANT(name, portable, , parameters, arguments) \
    static __typeof__(name) *const name##_variants[] = { name##_portable }
#endif
/* clang-format on */

#endif
