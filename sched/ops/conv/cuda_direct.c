#include "ops/conv/cuda_direct.h"

#include "core/integer.h"
#include "device/cuda/launch.h"
#include "ops/conv/cuda_args.h"

TS_GPU_FATBIN(ts_fatbin_ops_conv_cuda_direct);
static const ts_gpu_kernel kernels[] = {
    [TS_CONV_MAP] = { ts_fatbin_ops_conv_cuda_direct, "ts_conv_direct_map" },
    [TS_CONV_IMAGE] = { ts_fatbin_ops_conv_cuda_direct, "ts_conv_direct_image" },
    [TS_CONV_FILTER] = { ts_fatbin_ops_conv_cuda_direct, "ts_conv_direct_filter" },
};

static ts_conv_direct_axis axis_of(const ts_conv_problem *p, int i)
{
    return (ts_conv_direct_axis){ p->image[i],  p->map[i],      p->kernel[i],
                                  p->stride[i], p->dilation[i], p->pad_before[i] };
}

ts_status ts_conv_cuda_direct(ts_stream *stream, const ts_conv_problem *problem,
                              ts_conv_product product, const ts_conv_memory *memory)
{
    const ts_shape results[] = {
        [TS_CONV_MAP] = ts_conv_map_shape(problem),
        [TS_CONV_IMAGE] = ts_conv_image_shape(problem),
        [TS_CONV_FILTER] = ts_conv_filter_shape(problem),
    };
    ts_conv_direct_args args = {
        .image = memory->image,
        .map = memory->map,
        .filter = memory->filter,
        .dtype = problem->dtype,
        .count = ts_shape_volume(&results[product]),
        .batch = problem->batch,
        .groups = problem->groups,
        .image_channels = problem->image_channels,
        .map_channels = problem->map_channels,
        .z = axis_of(problem, 0),
        .y = axis_of(problem, 1),
        .x = axis_of(problem, 2),
    };
    if (product != TS_CONV_FILTER)
        return ts_gpu_launch_items(stream, &kernels[product], args.count, &args);

    int64_t windows = args.batch * args.z.map * args.y.map * args.x.map;
    return ts_gpu_launch_blocks(stream, &kernels[product], args.count,
                                (int)ts_min(windows, TS_CONV_DIRECT_THREADS), &args);
}
