#include "ops/pixel/cpu.h"
#include "ops/pad/pad.h"

TS_PIXEL_VISITOR void fold_pixels(const void *job, ts_pixel first, size_t index, uint32_t count)
{
    const ts_pad_fold_args *args = job;
    const float *from = args->output_gradient;
    size_t channels = args->grid.channels;
    float *to = (float *)args->input_gradient + index * channels;
    for (uint32_t pixel = first.x; pixel < first.x + count; pixel++, to += channels) {
        ts_channels_sum sum = { to, channels, false };
        for (uint32_t which = 0, images = 1; which < images; which++) {
            ts_pad_image image = ts_pad_image_of(args, pixel, which);
            images = image.count;
            ts_channels_add(&sum, from + image.at * channels, 1);
        }
    }
}

ts_status ts_pad_cpu_fold(ts_stream *stream, ts_pad_fold_args *args)
{
    (void)stream;
    ts_pixel_visit(&args->grid, 1, fold_pixels, args);
    return TS_OK;
}
