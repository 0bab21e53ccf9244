/* What the kernels that sample and those that list share. */
#ifndef TS_OPS_DEFORM_CUDA_SAMPLE_CUH
#define TS_OPS_DEFORM_CUDA_SAMPLE_CUH

#include "device/cuda/element.cuh"
#include "ops/deform/cuda_args.h"

#define TS_DEFORM_ALL_LANES 0xFFFFFFFFU

struct ts_deform_sample {
    uint32_t number;
    ts_deform_tap tap;
    ts_deform_point point;
};

template <typename T>
static __device__ ts_deform_sample ts_deform_sample_at(const ts_deform_geometry &g,
                                                       const void *offsets, uint32_t number)
{
    const T *offset = static_cast<const T *>(offsets) + 2 * (int64_t)number;
    ts_deform_tap tap = ts_deform_tap_at(&g, number);
    return { number, tap, ts_deform_locate(&g, &tap, ts_widen(offset[0]), ts_widen(offset[1])) };
}

/* Every lane gets the total of its team, which starts at a multiple of its size. */
template <typename T> static __device__ T ts_deform_team_sum(T value, unsigned team)
{
    for (unsigned bit = team / 2; bit > 0; bit /= 2)
        value += __shfl_xor_sync(TS_DEFORM_ALL_LANES, value, (int)bit);
    return value;
}

#endif
