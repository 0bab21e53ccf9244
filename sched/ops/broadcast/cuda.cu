/* Maps and folds. Folds add up in float32, with no atomics. */
#include "ops/broadcast/cuda_args.h"
#include "ops/broadcast/walk.cuh"

namespace
{

using place = ts_place<uint32_t>;

template <typename T, int N>
__device__ ts_floats<N> load(const void *data, uint32_t at, uint32_t stride)
{
    if (stride == 1)
        return ts_load_run<T, N>(data, at);
    ts_floats<N> values;
    values.item[0] = ts_widen(static_cast<const T *>(data)[at]);
#pragma unroll
    for (int j = 1; j < N; j++)
        values.item[j] =
            stride ? ts_widen(static_cast<const T *>(data)[at + j * stride]) : values.item[0];
    return values;
}

template <typename Result, typename T, int N>
__device__ void map_at(const ts_map_args &args, uint32_t index)
{
    const ts_broadcast_operands &job = args.operands;
    const int64_t *strides = args.walk.axes[0].stride;
    place at = ts_walk_locate<uint32_t>(args.walk, index);
    ts_floats<N> values = load<T, N>(job.first, at.first, (uint32_t)strides[TS_WALK_FIRST]);
    if (job.how == TS_COMBINE_SCALE) {
#pragma unroll
        for (int j = 0; j < N; j++)
            values.item[j] *= job.scale;
    } else {
        ts_floats<N> other = load<T, N>(job.second, at.second, (uint32_t)strides[TS_WALK_SECOND]);
#pragma unroll
        for (int j = 0; j < N; j++)
            values.item[j] = job.how == TS_COMBINE_ADD ? values.item[j] + other.item[j]
                                                       : values.item[j] * other.item[j];
    }
    ts_store_run<Result>(job.result, index, values);
}

template <typename Result, typename T> __device__ void map_from(const ts_map_args &args)
{
    constexpr int size = ts_pack<Result>::size;
    for (int64_t i = ts_grid_first() * size; i < args.packed; i += ts_grid_step() * size)
        map_at<Result, T, size>(args, (uint32_t)i);
    for (int64_t i = args.packed + ts_grid_first(); i < args.walk.count; i += ts_grid_step())
        map_at<Result, T, 1>(args, (uint32_t)i);
}

template <typename Result> __device__ void map(const ts_map_args &args)
{
    if (args.operands.dtype == TS_FLOAT32)
        map_from<Result, float>(args);
    else
        map_from<Result, Result>(args);
}

/* One thread's share of the sums at `base`: every `step`th term from `term` on. */
template <typename T, int N>
__device__ ts_floats<N> add_terms(const ts_fold_args &args, place base, uint32_t term,
                                  uint32_t step)
{
    const ts_broadcast_operands &job = args.operands;
    ts_floats<N> sums = {};
    for (; term < (uint32_t)args.summed.count; term += step) {
        place at = ts_walk_locate<uint32_t>(args.summed, term);
        ts_floats<N> values = ts_load_run<T, N>(job.first, base.first + at.first);
        if (job.how == TS_COMBINE_MULTIPLY) {
            ts_floats<N> factors =
                load<T, N>(job.second, base.second + at.second, (uint32_t)args.second_stride);
#pragma unroll
            for (int j = 0; j < N; j++)
                values.item[j] *= factors.item[j];
        }
#pragma unroll
        for (int j = 0; j < N; j++)
            sums.item[j] += values.item[j];
    }
    return sums;
}

template <typename T> __device__ void store_as(void *data, int64_t at, float value)
{
    ts_store(static_cast<T *>(data) + at, value);
}

/* Adds up the block's shares, each of which has a `cell` in rows of `width`. Thread x of the first
 * row stores the total of column x at `to`, if that is not negative. */
__device__ void finish(const ts_fold_args &args, float *shared, unsigned cell, float share,
                       int64_t to)
{
    shared[cell] = share;
    __syncthreads();
    float total = ts_block_sum(shared, (unsigned)args.width, shared[threadIdx.x]);
    if (to >= 0)
        TS_FOR_DTYPE(args.operands.result_dtype, store_as, args.operands.result, to,
                     total * args.operands.scale);
}

template <typename T, int N> __device__ void fold_runs(const ts_fold_args &args, float *shared)
{
    unsigned width = (unsigned)args.width, height = (unsigned)args.height;
    unsigned column = args.runs_are_summed ? threadIdx.x / height : threadIdx.x % width;
    unsigned row = args.runs_are_summed ? threadIdx.x % height : threadIdx.x / width;
    uint32_t places = (uint32_t)args.kept.count, slices = (uint32_t)args.slices;
    uint32_t bands = (places + width - 1) / width;

    for (uint32_t block = blockIdx.x; block < bands * slices; block += gridDim.x) {
        uint32_t slice = block / bands, band = block % bands * width;
        ts_floats<N> sums = {};
        if (band + column < places)
            sums = add_terms<T, N>(args, ts_walk_locate<uint32_t>(args.kept, band + column),
                                   slice * height + row, slices * height);

        bool stores = threadIdx.x < width && band + threadIdx.x < places;
        int64_t to = slice * args.slice_stride +
                     ts_walk_locate<uint32_t>(args.kept, band + threadIdx.x).result;
        if (args.runs_are_summed) {
#pragma unroll
            for (int j = 1; j < N; j++)
                sums.item[0] += sums.item[j];
        }
#pragma unroll
        for (int j = 0; j < N; j++)
            if (j == 0 || !args.runs_are_summed)
                finish(args, shared, row * width + column, sums.item[j],
                       stores ? to + j * args.result_stride : -1);
    }
}

template <typename T> __device__ void fold(const ts_fold_args &args, float *shared)
{
    if (args.length == 1)
        fold_runs<T, 1>(args, shared);
    else
        fold_runs<T, ts_pack<T>::size>(args, shared);
}

} // namespace

extern "C" __global__ void ts_map(ts_map_args args)
{
    TS_FOR_DTYPE(args.operands.result_dtype, map, args);
}

extern "C" __global__ void ts_fold(ts_fold_args args)
{
    __shared__ float shared[TS_FOLD_THREADS];
    TS_FOR_DTYPE(args.operands.dtype, fold, args, shared);
}
