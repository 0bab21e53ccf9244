/* Blocks are single warps. */
#include "ops/deform/cuda_sample.cuh"
#include "ops/deform/ladder.h"

template <typename T> static __device__ void count_offsets(const ts_deform_reach_args &args)
{
    for (int64_t row = blockIdx.x; row < args.rows; row += gridDim.x) {
        unsigned found[TS_DEFORM_COUNTS] = {};
        for (int64_t i = row * TS_DEFORM_WARP + threadIdx.x; i < args.count;
             i += args.rows * TS_DEFORM_WARP) {
            float size = fabsf(ts_widen(static_cast<const T *>(args.offset)[i]));
            for (int rung = 0; rung < TS_DEFORM_RUNGS; rung++)
                found[rung] += size > (float)TS_DEFORM_RUNG(rung) && size <= args.limit;
            found[TS_DEFORM_RUNGS]++;
        }
        for (int i = 0; i < TS_DEFORM_COUNTS; i++) {
            unsigned total = ts_deform_team_sum(found[i], TS_DEFORM_WARP);
            if (threadIdx.x == 0)
                args.counts[row * TS_DEFORM_COUNTS + i] = (float)total;
        }
    }
}

extern "C" __global__ void ts_deform_count_offsets(ts_deform_reach_args args)
{
    TS_FOR_DTYPE(args.dtype, count_offsets, args);
}
