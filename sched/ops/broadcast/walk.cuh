/* Following a walk in a CUDA kernel, a short run of elements at a time. */
#ifndef TS_OPS_BROADCAST_WALK_CUH
#define TS_OPS_BROADCAST_WALK_CUH

#include "device/cuda/element.cuh"
#include "ops/broadcast/walk_args.h"

template <int N> struct ts_floats {
    float item[N];
};

template <typename T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) ts_run {
    T item[N];
};

/* `at` is a multiple of N. */
template <typename T, int N>
static __device__ inline ts_floats<N> ts_load_run(const void *data, int64_t at)
{
    ts_run<T, N> run = *reinterpret_cast<const ts_run<T, N> *>(static_cast<const T *>(data) + at);
    ts_floats<N> values;
#pragma unroll
    for (int j = 0; j < N; j++)
        values.item[j] = ts_widen(run.item[j]);
    return values;
}

template <typename T, int N>
static __device__ inline void ts_store_run(void *data, int64_t at, const ts_floats<N> &values)
{
    ts_run<T, N> run;
#pragma unroll
    for (int j = 0; j < N; j++)
        ts_store(&run.item[j], values.item[j]);
    *reinterpret_cast<ts_run<T, N> *>(static_cast<T *>(data) + at) = run;
}

/* Offsets inside a tile fit 32 bits, whose arithmetic is several times faster. */
template <typename Offset> struct ts_place {
    Offset result, first, second;
};

/* A walk of one axis costs no division. */
template <typename Offset>
static __device__ inline ts_place<Offset> ts_walk_locate(const ts_walk &walk, uint32_t index)
{
    ts_place<Offset> at = { 0, 0, 0 };
#pragma unroll
    for (int i = 0; i < TS_MAX_RANK; i++) {
        const ts_walk_axis &axis = walk.axes[i];
        bool last = i + 1 >= (int)walk.rank;
        uint32_t slower = last ? 0 : index / (uint32_t)axis.size;
        Offset along = index - slower * (uint32_t)axis.size;
        at.result += along * (Offset)axis.stride[TS_WALK_RESULT];
        at.first += along * (Offset)axis.stride[TS_WALK_FIRST];
        at.second += along * (Offset)axis.stride[TS_WALK_SECOND];
        if (last)
            break;
        index = slower;
    }
    return at;
}

#endif
