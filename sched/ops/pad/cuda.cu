#include "ops/pad/fold.h"
#include "ops/pixel/pixel.cuh"

template <typename Channels>
static __device__ void fold(const ts_pad_fold_args &args, Channels channels, uint32_t pixel)
{
    typename Channels::values sum = {};
    for (uint32_t which = 0, images = 1; which < images; which++) {
        ts_pad_image image = ts_pad_image_of(&args, pixel, which);
        images = image.count;
        channels.add(sum, args.output_gradient, image.at, 1);
    }
    channels.store(args.input_gradient, pixel, sum);
}

extern "C" __global__ void ts_pad_fold(ts_pad_fold_args args)
{
    ts_for_pixels(args.dtype, args.grid,
                  [&](auto channels, uint32_t i) { fold(args, channels, i); });
}
