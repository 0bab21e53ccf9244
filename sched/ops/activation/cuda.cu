#include "device/cuda/element.cuh"
#include "ops/activation/formulas.h"
#include "ops/broadcast/walk.cuh"

namespace
{

template <ts_activation_kind Kind, typename T, int N>
__device__ void apply_at(const ts_activation_args &args, int64_t at)
{
    ts_floats<N> values = ts_load_run<T, N>(args.values, at);
    if (args.gradient) {
        ts_floats<N> gradient = ts_load_run<T, N>(args.gradient, at);
#pragma unroll
        for (int j = 0; j < N; j++)
            values.item[j] = ts_activate_backward(Kind, &args, values.item[j], gradient.item[j]);
    } else {
#pragma unroll
        for (int j = 0; j < N; j++)
            values.item[j] = ts_activate(Kind, &args, values.item[j]);
    }
    ts_store_run<T>(args.result, at, values);
}

template <ts_activation_kind Kind, typename T> __device__ void apply(const ts_activation_args &args)
{
    constexpr int size = ts_pack<T>::size;
    int64_t packs = args.count / size;
    for (int64_t i = ts_grid_first(); i < packs; i += ts_grid_step())
        apply_at<Kind, T, size>(args, i * size);
    for (int64_t i = packs * size + ts_grid_first(); i < args.count; i += ts_grid_step())
        apply_at<Kind, T, 1>(args, i);
}

template <typename T> __device__ void activate(const ts_activation_args &args)
{
#define APPLY(kind) apply<kind, T>(args)
    TS_FOR_ACTIVATION(args.kind, APPLY)
}

} // namespace

extern "C" __global__ void ts_activation(ts_activation_args args)
{
    TS_FOR_DTYPE(args.dtype, activate, args);
}
