/* Standard C modes forbid fusing a multiply and an add, and gcc does not vectorise a choice between
 * results that might trap. This comes first so that it covers the formulas. */
#ifdef __clang__
#pragma clang fp contract(fast)
#else
#pragma GCC optimize("fp-contract=fast", "no-trapping-math")
#endif

#include "core/integer.h"
#include "ops/activation/activation.h"
#include "ops/activation/formulas.h"
#include "ops/isa_variants.h"

enum {
    CHUNK = 1 << 12,
    PARALLEL_FROM = 1 << 15,
};

/* The arguments are a copy, which the stores cannot alias. */
TS_INLINED void apply(ts_activation_kind kind, ts_activation_args args, int64_t begin, int64_t end)
{
    const float *values = args.values;
    const float *gradient = args.gradient;
    float *result = args.result;
    if (gradient) {
#pragma omp simd
        for (int64_t i = begin; i < end; i++)
            result[i] = ts_activate_backward(kind, &args, values[i], gradient[i]);
    } else {
#pragma omp simd
        for (int64_t i = begin; i < end; i++)
            result[i] = ts_activate(kind, &args, values[i]);
    }
}

TS_INLINED void chunk(const ts_activation_args *args, int64_t begin){
#define APPLY(kind) apply(kind, *args, begin, ts_min(begin + CHUNK, args->count))
    TS_FOR_ACTIVATION(args->kind, APPLY)
} TS_ISA_VARIANTS(chunk, (const ts_activation_args *args, int64_t begin), (args, begin));

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    ts_activation_args args = ts_activation_args_of(call);
    ts_isa isa = ts_cpu_isa();
#pragma omp parallel for schedule(static) if (args.count >= PARALLEL_FROM)
    for (int64_t begin = 0; begin < args.count; begin += CHUNK)
        chunk_variants[isa](&args, begin);
    return TS_OK;
}

const ts_kernels ts_activation_cpu_kernels = { .run = run };
