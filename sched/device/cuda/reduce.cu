/* Column totals in float32, in an order that depends only on the shape. */
#include "device/cuda/element.cuh"
#include "device/cuda/reduce_args.h"

template <typename T>
static __device__ void reduce_rows(const ts_reduce_rows_args &args, float *shared)
{
    const T *values = static_cast<const T *>(args.values);
    unsigned width = (unsigned)args.width;
    int64_t height = blockDim.x / width;
    int64_t bands = (args.columns + width - 1) / width;
    for (int64_t block = blockIdx.x; block < bands * args.slices; block += gridDim.x) {
        int64_t slice = block / bands;
        int64_t column = block % bands * width + threadIdx.x % width;
        float sum = 0;
        if (column < args.columns)
            for (int64_t row = slice * height + threadIdx.x / width; row < args.rows;
                 row += args.slices * height)
                sum += ts_widen(values[row * args.columns + column]);
        sum = ts_block_sum(shared, width, sum);
        if (threadIdx.x < width && column < args.columns)
            args.sums[slice * args.columns + column] = sum;
    }
}

extern "C" __global__ void ts_reduce_rows(ts_reduce_rows_args args)
{
    __shared__ float shared[TS_REDUCE_THREADS];
    TS_FOR_DTYPE(args.dtype, reduce_rows, args, shared);
}
