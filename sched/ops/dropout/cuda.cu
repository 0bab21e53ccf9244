#include "ops/broadcast/walk.cuh"
#include "ops/dropout/args.h"
#include "ops/dropout/mask.h"

namespace
{

template <typename T, int N> __device__ void drop_at(const ts_dropout_args &args, int64_t index)
{
    uint64_t position = ts_walk_locate<uint64_t>(args.walk, (uint32_t)index).second;
    uint64_t state = args.state + position * TS_MASK_STEP;
    uint64_t step = (uint64_t)args.walk.axes[0].stride[TS_WALK_SECOND] * TS_MASK_STEP;
    ts_floats<N> values = ts_load_run<T, N>(args.values, index);
#pragma unroll
    for (int j = 0; j < N; j++, state += step)
        values.item[j] = ts_mask_draw(state) < args.threshold ? 0 : values.item[j] * args.scale;
    ts_store_run<T>(args.result, index, values);
}

template <typename T> __device__ void drop(const ts_dropout_args &args)
{
    constexpr int size = ts_pack<T>::size;
    for (int64_t i = ts_grid_first() * size; i < args.packed; i += ts_grid_step() * size)
        drop_at<T, size>(args, i);
    for (int64_t i = args.packed + ts_grid_first(); i < args.walk.count; i += ts_grid_step())
        drop_at<T, 1>(args, i);
}

} // namespace

extern "C" __global__ void ts_dropout(ts_dropout_args args)
{
    TS_FOR_DTYPE(args.dtype, drop, args);
}
