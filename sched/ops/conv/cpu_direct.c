/* The map and image products by plain loops, for the geometry that oneDNN cannot be trusted with.
 */
#include "core/integer.h"
#include "ops/conv/cpu_filter.h"

bool ts_conv_needs_direct(const ts_conv_problem *p)
{
    int64_t step_bytes =
        p->groups * ts_max(p->image_channels, p->map_channels) * (int64_t)sizeof(float);
    for (int i = TS_MAX_SPATIAL_AXES - 1; i >= 0; step_bytes *= p->image[i--]) {
        int64_t reach = ts_max(ts_max(p->pad_before[i], p->pad_after[i]),
                               ts_max(p->stride[i], (p->kernel[i] - 1) * p->dilation[i]));
        if (reach > p->image[i] && ts_saturating_mul(reach, step_bytes) > INT32_MAX / 4)
            return true;
    }
    return false;
}

/* One tap of one place, for every pair of channels. */
static void multiply_tap(const ts_conv_problem *p, ts_conv_product product, float *pixel,
                         float *place, const float *tap)
{
    int64_t filter_floats = p->kernel[0] * p->kernel[1] * p->kernel[2] * p->image_channels;
    for (int64_t k = 0; k < p->groups * p->map_channels; k++) {
        float *channels = pixel + k / p->map_channels * p->image_channels;
        const float *weights = tap + k * filter_floats;
        for (int64_t c = 0; c < p->image_channels; c++)
            if (product == TS_CONV_MAP)
                place[k] += channels[c] * weights[c];
            else
                channels[c] += place[k] * weights[c];
    }
}

void ts_conv_direct_run(const ts_conv_problem *p, ts_conv_product product,
                        const ts_conv_memory *memory)
{
    ts_shape shape = product == TS_CONV_MAP ? ts_conv_map_shape(p) : ts_conv_image_shape(p);
    float *result = product == TS_CONV_MAP ? memory->map : memory->image;
    const float *bias = memory->bias;
    for (int64_t i = 0, count = ts_shape_volume(&shape); i < count; i++)
        result[i] = bias ? bias[i % shape.size[1]] : 0;

    for (int64_t place = 0; place < p->batch * p->map[0] * p->map[1] * p->map[2]; place++)
        for (int64_t tap = 0; tap < p->kernel[0] * p->kernel[1] * p->kernel[2]; tap++) {
            const float *row =
                ts_conv_image_row(p, memory->image, place / p->map[2], tap / p->kernel[2]);
            int64_t x = place % p->map[2] * p->stride[2] + tap % p->kernel[2] * p->dilation[2] -
                        p->pad_before[2];
            if (row && x >= 0 && x < p->image[2])
                multiply_tap(p, product, (float *)row + x * p->groups * p->image_channels,
                             (float *)memory->map + place * p->groups * p->map_channels,
                             (const float *)memory->filter + tap * p->image_channels);
        }
}
