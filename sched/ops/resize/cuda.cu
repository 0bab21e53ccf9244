/* Each thread gathers what its own elements need, so nothing is added atomically. */
#include "ops/pixel/pixel.cuh"
#include "ops/resize/source.h"

namespace
{

__device__ void tabulate(const ts_resize_axis &axis)
{
    for (int64_t output = ts_grid_first(); output < axis.output; output += ts_grid_step())
        ts_resize_tabulate(&axis, (uint32_t)output);
}

template <typename Channels>
__device__ void nearest(const ts_resize_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.output, index);
    uint32_t row = ts_pixel_row(&args.input, p.n, args.z.taps[p.z].low, args.y.taps[p.y].low);
    channels.put(args.to, index, channels.get(args.from, row + args.x.taps[p.x].low));
}

template <typename Channels>
__device__ void linear(const ts_resize_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.output, index);
    ts_resize_tap along_z = args.z.taps[p.z];
    ts_resize_tap along_y = args.y.taps[p.y];
    ts_resize_tap along_x = args.x.taps[p.x];
    typename Channels::values sum = {};
    for (uint32_t z = along_z.low; z < ts_resize_inputs(along_z).end; z++)
        for (uint32_t y = along_y.low; y < ts_resize_inputs(along_y).end; y++) {
            uint32_t row = ts_pixel_row(&args.input, p.n, z, y);
            float weight = ts_resize_weight(along_z, z) * ts_resize_weight(along_y, y);
            channels.add(sum, args.from, row + along_x.low, weight * (1 - along_x.weight));
            if (along_x.weight > 0)
                channels.add(sum, args.from, row + along_x.low + 1, weight * along_x.weight);
        }
    channels.store(args.to, index, sum);
}

/* An output's weight for an input in its range. Nearest sampling need not look. */
__device__ float weight_of(const ts_resize_args &args, const ts_resize_axis &axis, uint32_t output,
                           uint32_t input)
{
    return args.linear ? ts_resize_weight(axis.taps[output], input) : 1;
}

template <typename Channels>
__device__ void gather(const ts_resize_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.input, index);
    ts_resize_range zs = ts_resize_outputs(&args, &args.z, p.z);
    ts_resize_range ys = ts_resize_outputs(&args, &args.y, p.y);
    ts_resize_range xs = ts_resize_outputs(&args, &args.x, p.x);
    typename Channels::values sum = {};
    for (uint32_t z = zs.begin; z < zs.end; z++)
        for (uint32_t y = ys.begin; y < ys.end; y++) {
            uint32_t row = ts_pixel_row(&args.output, p.n, z, y);
            float row_weight = weight_of(args, args.z, z, p.z) * weight_of(args, args.y, y, p.y);
            for (uint32_t x = xs.begin; x < xs.end; x++) {
                float weight = row_weight * weight_of(args, args.x, x, p.x);
                if (weight > 0)
                    channels.add(sum, args.from, row + x, weight);
            }
        }
    channels.store(args.to, index, sum);
}

} // namespace

extern "C" __global__ void ts_resize_tables(ts_resize_args args)
{
    tabulate(args.z);
    tabulate(args.y);
    tabulate(args.x);
}

extern "C" __global__ void ts_resize_nearest(ts_resize_args args)
{
    ts_for_pixels(args.dtype, args.output,
                  [&](auto channels, uint32_t index) { nearest(args, channels, index); });
}

extern "C" __global__ void ts_resize_linear(ts_resize_args args)
{
    ts_for_pixels(args.dtype, args.output,
                  [&](auto channels, uint32_t index) { linear(args, channels, index); });
}

extern "C" __global__ void ts_resize_gather(ts_resize_args args)
{
    ts_for_pixels(args.dtype, args.input,
                  [&](auto channels, uint32_t index) { gather(args, channels, index); });
}
