#include "device/cuda/element.cuh"
#include "ops/conv/cuda_args.h"

template <typename T> static __device__ void add_bias(const ts_conv_add_bias_args &args)
{
    using pack = ts_pack<T>;
    const T *bias = static_cast<const T *>(args.bias);
    int64_t packs = args.count / pack::size;
    for (int64_t i = ts_grid_first(); i < packs; i += ts_grid_step()) {
        pack values = static_cast<pack *>(args.values)[i];
        int64_t channel = i * pack::size % args.channels;
        for (int j = 0; j < pack::size; j++) {
            ts_store(&values.item[j], ts_widen(values.item[j]) + ts_widen(bias[channel]));
            channel = channel + 1 < args.channels ? channel + 1 : 0;
        }
        static_cast<pack *>(args.values)[i] = values;
    }
    T *values = static_cast<T *>(args.values);
    for (int64_t i = packs * pack::size + ts_grid_first(); i < args.count; i += ts_grid_step())
        ts_store(&values[i], ts_widen(values[i]) + ts_widen(bias[i % args.channels]));
}

extern "C" __global__ void ts_conv_add_bias(ts_conv_add_bias_args args)
{
    TS_FOR_DTYPE(args.dtype, add_bias, args);
}
