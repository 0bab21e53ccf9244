#include "device/cuda/element.cuh"
#include "ops/relu/cuda_args.h"

template <typename T> static __device__ T gated(T value, T gate)
{
    if (ts_widen(gate) <= 0)
        ts_store(&value, 0.0F);
    return value;
}

template <typename T> static __device__ void gate_all(const ts_relu_gate_args &args)
{
    using pack = ts_pack<T>;
    int64_t packs = args.count / pack::size;
    for (int64_t i = ts_grid_first(); i < packs; i += ts_grid_step()) {
        pack values = static_cast<const pack *>(args.values)[i];
        pack gate = static_cast<const pack *>(args.gate)[i];
        for (int j = 0; j < pack::size; j++)
            values.item[j] = gated(values.item[j], gate.item[j]);
        static_cast<pack *>(args.result)[i] = values;
    }
    for (int64_t i = packs * pack::size + ts_grid_first(); i < args.count; i += ts_grid_step())
        static_cast<T *>(args.result)[i] =
            gated(static_cast<const T *>(args.values)[i], static_cast<const T *>(args.gate)[i]);
}

extern "C" __global__ void ts_relu_gate(ts_relu_gate_args args)
{
    TS_FOR_DTYPE(args.dtype, gate_all, args);
}
