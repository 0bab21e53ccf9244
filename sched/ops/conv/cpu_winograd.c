/* Which problems Winograd's products take, and where their quads lie. */
#include "ops/conv/cpu_winograd.h"

enum {
    FEWEST_CHANNELS = 32, /* below which spreading costs what the products save */
    FEWEST_QUADS = 24,    /* likewise for spreading the filter */
};

ts_winograd ts_winograd_of(const ts_conv_problem *p, ts_conv_product product)
{
    bool to_image = product == TS_CONV_IMAGE;
    ts_winograd w = { .vectors = ts_conv_vectors_best(),
                      .source_size = to_image ? p->map : p->image,
                      .result_size = to_image ? p->image : p->map,
                      .source_channels = to_image ? p->map_channels : p->image_channels,
                      .result_channels = to_image ? p->image_channels : p->map_channels,
                      .layers = p->kernel[0] };
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        w.before[i] = to_image ? p->kernel[i] - 1 - p->pad_before[i] : p->pad_before[i];
    w.rows = ts_ceil_div(w.result_size[1], 2);
    w.columns = ts_ceil_div(w.result_size[2], 2);
    w.quads = p->batch * w.result_size[0] * w.rows * w.columns;
    return w;
}

static bool takes(const ts_conv_problem *p, ts_conv_product product)
{
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        if (p->stride[i] != 1 || p->dilation[i] != 1 || (i > 0 && p->kernel[i] != 3))
            return false;
    ts_winograd w = ts_winograd_of(p, product);
    return p->groups == 1 && ts_conv_fills_vectors(p, FEWEST_CHANNELS) && w.quads >= FEWEST_QUADS &&
           w.result_size[1] > 1 && w.result_size[2] > 1;
}

void ts_quad_pixels(const ts_winograd *w, const ts_quad *quad, ts_winograd_pixels result,
                    float *out[4])
{
    const int64_t *size = w->result_size;
    int64_t first = ((quad->sample * size[0] + quad->z) * size[1] + quad->y) * size[2] + quad->x;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            out[2 * i + j] = quad->y + i < size[1] && quad->x + j < size[2]
                                 ? result.first + (first + i * size[2] + j) * w->result_channels
                                 : result.outside;
}

void ts_quad_window(const ts_winograd *w, const ts_quad *quad, int64_t layer,
                    ts_winograd_pixels source, float *out[TS_PLANES])
{
    const int64_t *size = w->source_size;
    int64_t z = quad->z - w->before[0] + layer;
    int64_t left = quad->x - w->before[2];
    for (int i = 0; i < 4; i++) {
        int64_t y = quad->y - w->before[1] + i;
        bool has_row = z >= 0 && z < size[0] && y >= 0 && y < size[1];
        int64_t row = has_row ? ((quad->sample * size[0] + z) * size[1] + y) * size[2] : 0;
        for (int64_t x = left; x < left + 4; x++)
            *out++ = has_row && x >= 0 && x < size[2]
                         ? source.first + (row + x) * w->source_channels
                         : source.outside;
    }
}

static int64_t workspace(const ts_conv_problem *problem, ts_conv_product product, int threads)
{
    ts_winograd w = ts_winograd_of(problem, product);
    return product == TS_CONV_FILTER ? ts_winograd_filter_workspace(&w, threads)
                                     : ts_winograd_data_workspace(&w, threads);
}

static void run(const ts_conv_problem *problem, ts_conv_product product,
                const ts_conv_memory *memory, int threads)
{
    ts_winograd w = ts_winograd_of(problem, product);
    if (product == TS_CONV_FILTER)
        ts_winograd_filter_run(&w, memory, threads);
    else
        ts_winograd_data_run(&w, product, memory, threads);
}

const ts_conv_cpu_method ts_conv_cpu_winograd = { takes, workspace, run };
