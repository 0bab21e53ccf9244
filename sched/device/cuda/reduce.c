#include "device/cuda/reduce.h"

#include "core/integer.h"
#include "device/cuda/launch.h"
#include "device/cuda/reduce_args.h"

TS_GPU_FATBIN(ts_fatbin_device_cuda_reduce);
static const ts_gpu_kernel rows_kernel = { ts_fatbin_device_cuda_reduce, "ts_reduce_rows" };

/* Wide enough that a row of 16-bit elements fills a cache line. */
#define WIDEST_BAND 64

/* These fix the order of the sums, so they may not follow the GPU's size. */
#define MOST_BLOCKS 1024
#define FEWEST_ROWS_A_THREAD 16

static int64_t width_of(int64_t columns)
{
    return ts_clamp(columns, 1, WIDEST_BAND);
}

static int64_t height_of(int64_t rows, int64_t columns)
{
    return ts_clamp(rows, 1, TS_REDUCE_THREADS / width_of(columns));
}

static int64_t slices_of(int64_t rows, int64_t columns)
{
    int64_t bands = ts_max(ts_ceil_div(columns, width_of(columns)), 1);
    return ts_clamp(rows / (height_of(rows, columns) * FEWEST_ROWS_A_THREAD), 1,
                    ts_ceil_div(MOST_BLOCKS, bands));
}

int64_t ts_gpu_sum_rows_workspace(int64_t rows, int64_t columns)
{
    int64_t slices = slices_of(rows, columns);
    return slices > 1 ? slices * columns * (int64_t)sizeof(float) : 0;
}

static ts_status reduce(ts_stream *stream, ts_reduce_rows_args args)
{
    args.width = width_of(args.columns);
    return ts_gpu_launch_blocks(stream, &rows_kernel,
                                args.slices * ts_ceil_div(args.columns, args.width),
                                (int)(args.width * height_of(args.rows, args.columns)), &args);
}

ts_status ts_gpu_sum_rows(ts_stream *stream, ts_dtype dtype, const void *values, int64_t rows,
                          int64_t columns, float *sums, void *workspace)
{
    ts_reduce_rows_args first = {
        .values = values,
        .sums = sums,
        .dtype = dtype,
        .rows = rows,
        .columns = columns,
        .slices = slices_of(rows, columns),
    };
    if (first.slices == 1)
        return reduce(stream, first);

    ts_reduce_rows_args second = {
        .values = workspace,
        .sums = sums,
        .dtype = TS_FLOAT32,
        .rows = first.slices,
        .columns = columns,
        .slices = 1,
    };
    first.sums = workspace;
    TS_TRY(reduce(stream, first));
    return reduce(stream, second);
}
