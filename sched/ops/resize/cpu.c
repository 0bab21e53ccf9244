#include "ops/pixel/cpu.h"
#include "ops/resize/resize.h"

#define PARALLEL_FROM (1 << 13)

static void tabulate(const ts_resize_axis *axis)
{
#pragma omp parallel for schedule(static) if (axis->output >= PARALLEL_FROM)
    for (uint32_t output = 0; output < axis->output; output++)
        ts_resize_tabulate(axis, output);
}

TS_PIXEL_VISITOR void nearest(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_resize_args *a = job;
    size_t channels = a->input.channels;
    uint32_t row = ts_pixel_row(&a->input, p.n, a->z.taps[p.z].low, a->y.taps[p.y].low);
    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_channels_sum sum = { (float *)a->to + index * channels, channels, false };
        ts_channels_add(&sum, (const float *)a->from + (row + a->x.taps[p.x].low) * channels, 1);
    }
}

TS_PIXEL_VISITOR void linear(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_resize_args *a = job;
    size_t channels = a->input.channels;
    const float *rows[4];
    float weights[4];
    int row_count = 0;
    ts_resize_range zs = ts_resize_inputs(a->z.taps[p.z]);
    ts_resize_range ys = ts_resize_inputs(a->y.taps[p.y]);
    for (uint32_t z = zs.begin; z < zs.end; z++)
        for (uint32_t y = ys.begin; y < ys.end; y++, row_count++) {
            rows[row_count] =
                (const float *)a->from + ts_pixel_row(&a->input, p.n, z, y) * channels;
            weights[row_count] =
                ts_resize_weight(a->z.taps[p.z], z) * ts_resize_weight(a->y.taps[p.y], y);
        }

    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_resize_tap tap = a->x.taps[p.x];
        ts_resize_range xs = ts_resize_inputs(tap);
        ts_channels_sum sum = { (float *)a->to + index * channels, channels, false };
        for (int row = 0; row < row_count; row++)
            for (uint32_t x = xs.begin; x < xs.end; x++)
                ts_channels_add(&sum, rows[row] + x * channels,
                                weights[row] * ts_resize_weight(tap, x));
    }
}

TS_INLINED void gather_row(const ts_resize_args *a, ts_pixel p, uint32_t z, uint32_t y,
                           ts_channels_sum *sum)
{
    const float *row = (const float *)a->from + ts_pixel_row(&a->output, p.n, z, y) * sum->count;
    float row_weight = ts_resize_weight(a->z.taps[z], p.z) * ts_resize_weight(a->y.taps[y], p.y);
    ts_resize_range xs = ts_resize_outputs(a, &a->x, p.x);
    for (uint32_t x = xs.begin; x < xs.end; x++) {
        float weight = row_weight * ts_resize_weight(a->x.taps[x], p.x);
        if (weight > 0)
            ts_channels_add(sum, row + x * sum->count, weight);
    }
}

TS_PIXEL_VISITOR void gather(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_resize_args *a = job;
    size_t channels = a->input.channels;
    ts_resize_range zs = ts_resize_outputs(a, &a->z, p.z);
    ts_resize_range ys = ts_resize_outputs(a, &a->y, p.y);
    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_channels_sum sum = { (float *)a->to + index * channels, channels, false };
        for (uint32_t z = zs.begin; z < zs.end; z++)
            for (uint32_t y = ys.begin; y < ys.end; y++)
                gather_row(a, p, z, y, &sum);
        ts_channels_finish(&sum);
    }
}

static double growth_of(const ts_resize_axis *axis)
{
    return (double)axis->output / axis->input;
}

ts_status ts_resize_cpu_run(ts_stream *stream, ts_resize_args *args, bool backward)
{
    (void)stream;
    tabulate(&args->z);
    tabulate(&args->y);
    tabulate(&args->x);
    double taps = args->linear ? 4 : 1;
    double growth = growth_of(&args->z) * growth_of(&args->y) * growth_of(&args->x);
    if (backward)
        ts_pixel_visit(&args->input, taps * growth, gather, args);
    else
        ts_pixel_visit(&args->output, taps, args->linear ? linear : nearest, args);
    return TS_OK;
}
