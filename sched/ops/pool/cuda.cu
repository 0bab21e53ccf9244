/* Each thread gathers what its own elements need, so nothing is added atomically. */
#include <math.h>

#include "ops/pixel/pixel.cuh"
#include "ops/pool/window.h"

namespace
{

template <int N> struct contest {
    ts_lanes<float, N> best;
    ts_lanes<uint32_t, N> winners;
};

/* The compiler drops the winners where they are not used. */
template <typename Channels>
__device__ contest<Channels::size> compare(const ts_pool_args &args, Channels channels,
                                           uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.output, index);
    ts_pool_range zs = ts_pool_taps(&args.z, p.z);
    ts_pool_range ys = ts_pool_taps(&args.y, p.y);
    ts_pool_range xs = ts_pool_taps(&args.x, p.x);
    bool has_taps = zs.begin < zs.end && ys.begin < ys.end && xs.begin < xs.end;
    uint32_t first = ts_pixel_row(&args.input, p.n, zs.begin, ys.begin) + xs.begin;
    contest<Channels::size> c;
    for (int i = 0; i < Channels::size; i++) {
        c.best.item[i] = -INFINITY;
        c.winners.item[i] = has_taps ? first : TS_POOL_NO_WINNER;
    }
    TS_POOL_FOR_EACH(zs, ys, xs)
    {
        uint32_t pixel = ts_pixel_row(&args.input, p.n, z, y) + x;
        auto values = channels.get(args.from, pixel);
        for (int i = 0; i < Channels::size; i++) {
            float value = ts_widen(values.item[i]);
            if (ts_pool_beats(value, c.best.item[i])) {
                c.best.item[i] = value;
                c.winners.item[i] = pixel;
            }
        }
    }
    return c;
}

template <typename Channels>
__device__ void maximum_backward(const ts_pool_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.input, index);
    ts_pool_range zs = ts_pool_windows(&args.z, p.z);
    ts_pool_range ys = ts_pool_windows(&args.y, p.y);
    ts_pool_range xs = ts_pool_windows(&args.x, p.x);
    typename Channels::values sum = {};
    TS_POOL_FOR_EACH(zs, ys, xs)
    {
        uint32_t window = ts_pixel_row(&args.output, p.n, z, y) + x;
        auto winners = channels.template get<uint32_t>(args.winners, window);
        auto gradient = channels.get(args.from, window);
        for (int i = 0; i < Channels::size; i++)
            if (winners.item[i] == index)
                sum.item[i] += ts_widen(gradient.item[i]);
    }
    channels.store(args.to, index, sum);
}

template <typename Channels>
__device__ void average(const ts_pool_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.output, index);
    ts_pool_range zs = ts_pool_taps(&args.z, p.z);
    ts_pool_range ys = ts_pool_taps(&args.y, p.y);
    ts_pool_range xs = ts_pool_taps(&args.x, p.x);
    typename Channels::values sum = {};
    TS_POOL_FOR_EACH(zs, ys, xs)
    {
        channels.add(sum, args.from, ts_pixel_row(&args.input, p.n, z, y) + x, 1);
    }
    float divisor = ts_pool_divisor(&args, &args.z, p.z) * ts_pool_divisor(&args, &args.y, p.y) *
                    ts_pool_divisor(&args, &args.x, p.x);
    for (int i = 0; i < Channels::size; i++)
        sum.item[i] /= divisor;
    channels.store(args.to, index, sum);
}

template <typename Channels>
__device__ void average_backward(const ts_pool_args &args, Channels channels, uint32_t index)
{
    ts_pixel p = ts_pixel_at(&args.input, index);
    ts_pool_range zs = ts_pool_windows(&args.z, p.z);
    ts_pool_range ys = ts_pool_windows(&args.y, p.y);
    ts_pool_range xs = ts_pool_windows(&args.x, p.x);
    typename Channels::values sum = {};
    TS_POOL_FOR_EACH(zs, ys, xs)
    {
        float share = ts_pool_share(&args, p, z, y, x);
        if (share > 0)
            channels.add(sum, args.from, ts_pixel_row(&args.output, p.n, z, y) + x, share);
    }
    channels.store(args.to, index, sum);
}

} // namespace

extern "C" __global__ void ts_pool_maximum(ts_pool_args args)
{
    ts_for_pixels(args.dtype, args.output, [&](auto channels, uint32_t index) {
        channels.store(args.to, index, compare(args, channels, index).best);
    });
}

extern "C" __global__ void ts_pool_winners(ts_pool_args args)
{
    ts_for_pixels(args.dtype, args.output, [&](auto channels, uint32_t index) {
        channels.put(args.winners, index, compare(args, channels, index).winners);
    });
}

extern "C" __global__ void ts_pool_maximum_backward(ts_pool_args args)
{
    ts_for_pixels(args.dtype, args.input,
                  [&](auto channels, uint32_t index) { maximum_backward(args, channels, index); });
}

extern "C" __global__ void ts_pool_average(ts_pool_args args)
{
    ts_for_pixels(args.dtype, args.output,
                  [&](auto channels, uint32_t index) { average(args, channels, index); });
}

extern "C" __global__ void ts_pool_average_backward(ts_pool_args args)
{
    ts_for_pixels(args.dtype, args.input,
                  [&](auto channels, uint32_t index) { average_backward(args, channels, index); });
}
