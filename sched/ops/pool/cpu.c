/* Each pass builds one pixel of its result at a time, where it stays in the nearest cache. */
#include <math.h>

#include "ops/pixel/cpu.h"
#include "ops/pool/pool.h"

#define BLOCK 256 /* channels whose best values are kept on the stack */

TS_INLINED void keep_larger(float *to, const float *best, const float *from, size_t count)
{
#pragma omp simd
    for (size_t c = 0; c < count; c++) {
        float value = from[c];
        float old = best[c];
        to[c] = ts_pool_beats(value, old) ? value : old;
    }
}

TS_PIXEL_VISITOR void maximum(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_pool_args a = *(const ts_pool_args *)job;
    size_t channels = a.input.channels;
    ts_pool_range zs = ts_pool_taps(&a.z, p.z);
    ts_pool_range ys = ts_pool_taps(&a.y, p.y);
    float *to = (float *)a.to + index * channels;
    for (uint32_t end = p.x + count; p.x < end; p.x++, to += channels) {
        ts_pool_range xs = ts_pool_taps(&a.x, p.x);
        const float *best = NULL;
        TS_POOL_FOR_EACH(zs, ys, xs)
        {
            const float *from =
                (const float *)a.from + (ts_pixel_row(&a.input, p.n, z, y) + x) * channels;
            if (best)
                keep_larger(to, best, from, channels);
            best = best ? to : from;
        }
        if (!best)
            ts_channels_fill(to, -INFINITY, channels);
        else if (best != to)
            keep_larger(to, best, best, channels);
    }
}

TS_INLINED void start_winners(uint32_t *winners, float *best, const float *from, uint32_t pixel,
                              size_t count)
{
#pragma omp simd
    for (size_t c = 0; c < count; c++) {
        best[c] = from[c];
        winners[c] = pixel;
    }
}

TS_INLINED void keep_winners(uint32_t *winners, float *best, const float *from, uint32_t pixel,
                             size_t count)
{
#pragma omp simd
    for (size_t c = 0; c < count; c++) {
        float value = from[c];
        float old = best[c];
        uint32_t winner = winners[c];
        int wins = ts_pool_beats(value, old);
        winners[c] = wins ? pixel : winner;
        best[c] = wins ? value : old;
    }
}

/* For `count` channels from `first`. */
TS_INLINED void find_block(const ts_pool_args *a, uint32_t n, const ts_pool_range *taps,
                           size_t first, size_t count, uint32_t *winners)
{
    _Alignas(64) float best[BLOCK];
    bool started = false;
    TS_POOL_FOR_EACH(taps[0], taps[1], taps[2])
    {
        uint32_t pixel = ts_pixel_row(&a->input, n, z, y) + x;
        const float *from = (const float *)a->from + (size_t)pixel * a->input.channels + first;
        if (started)
            keep_winners(winners, best, from, pixel, count);
        else
            start_winners(winners, best, from, pixel, count);
        started = true;
    }
    for (size_t c = 0; c < count && !started; c++)
        winners[c] = TS_POOL_NO_WINNER;
}

TS_PIXEL_VISITOR void find_winners(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_pool_args a = *(const ts_pool_args *)job;
    size_t channels = a.input.channels;
    ts_pool_range taps[] = { ts_pool_taps(&a.z, p.z), ts_pool_taps(&a.y, p.y), { 0 } };
    uint32_t *winners = a.winners + index * channels;
    for (uint32_t end = p.x + count; p.x < end; p.x++, winners += channels) {
        taps[2] = ts_pool_taps(&a.x, p.x);
        for (size_t c = 0; c < channels; c += BLOCK)
            find_block(&a, p.n, taps, c, channels - c < BLOCK ? channels - c : BLOCK, winners + c);
    }
}

/* The value or zero. As a choice between floats, the compiler would not vectorise its sum. */
TS_INLINED float kept_if(bool keep, float value)
{
    union {
        float value;
        uint32_t bits;
    } kept = { value };
    kept.bits &= -(uint32_t)keep;
    return kept.value;
}

TS_INLINED void add_won(ts_channels_sum *sum, const float *from, const uint32_t *winners,
                        uint32_t pixel)
{
    float *to = sum->to;
    size_t count = sum->count;
    if (sum->started) {
#pragma omp simd
        for (size_t c = 0; c < count; c++)
            to[c] += kept_if(winners[c] == pixel, from[c]);
        return;
    }
#pragma omp simd
    for (size_t c = 0; c < count; c++)
        to[c] = kept_if(winners[c] == pixel, from[c]);
    sum->started = true;
}

TS_PIXEL_VISITOR void maximum_backward(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_pool_args a = *(const ts_pool_args *)job;
    size_t channels = a.input.channels;
    ts_pool_range zs = ts_pool_windows(&a.z, p.z);
    ts_pool_range ys = ts_pool_windows(&a.y, p.y);
    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_pool_range xs = ts_pool_windows(&a.x, p.x);
        ts_channels_sum sum = { (float *)a.to + index * channels, channels, false };
        TS_POOL_FOR_EACH(zs, ys, xs)
        {
            size_t at = (ts_pixel_row(&a.output, p.n, z, y) + x) * channels;
            add_won(&sum, (const float *)a.from + at, a.winners + at, (uint32_t)index);
        }
        ts_channels_finish(&sum);
    }
}

TS_INLINED void divide(float *to, float divisor, size_t count)
{
#pragma omp simd
    for (size_t c = 0; c < count; c++)
        to[c] /= divisor;
}

TS_PIXEL_VISITOR void average(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_pool_args a = *(const ts_pool_args *)job;
    size_t channels = a.input.channels;
    ts_pool_range zs = ts_pool_taps(&a.z, p.z);
    ts_pool_range ys = ts_pool_taps(&a.y, p.y);
    float rows = ts_pool_divisor(&a, &a.z, p.z) * ts_pool_divisor(&a, &a.y, p.y);
    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_pool_range xs = ts_pool_taps(&a.x, p.x);
        ts_channels_sum sum = { (float *)a.to + index * channels, channels, false };
        TS_POOL_FOR_EACH(zs, ys, xs)
        {
            size_t at = (ts_pixel_row(&a.input, p.n, z, y) + x) * channels;
            ts_channels_add(&sum, (const float *)a.from + at, 1);
        }
        ts_channels_finish(&sum);
        divide(sum.to, rows * ts_pool_divisor(&a, &a.x, p.x), channels);
    }
}

TS_PIXEL_VISITOR void average_backward(const void *job, ts_pixel p, size_t index, uint32_t count)
{
    const ts_pool_args a = *(const ts_pool_args *)job;
    size_t channels = a.input.channels;
    ts_pool_range zs = ts_pool_windows(&a.z, p.z);
    ts_pool_range ys = ts_pool_windows(&a.y, p.y);
    for (uint32_t end = p.x + count; p.x < end; p.x++, index++) {
        ts_pool_range xs = ts_pool_windows(&a.x, p.x);
        ts_channels_sum sum = { (float *)a.to + index * channels, channels, false };
        TS_POOL_FOR_EACH(zs, ys, xs)
        {
            float share = ts_pool_share(&a, p, z, y, x);
            size_t at = (ts_pixel_row(&a.output, p.n, z, y) + x) * channels;
            if (share > 0)
                ts_channels_add(&sum, (const float *)a.from + at, share);
        }
        ts_channels_finish(&sum);
    }
}

static double overlap_of(const ts_pool_axis *axis)
{
    return (double)axis->kernel / axis->stride;
}

ts_status ts_pool_cpu_run(ts_stream *stream, ts_pool_pass pass, const ts_pixel_grid *grid,
                          ts_pool_args *args)
{
    (void)stream;
    static ts_pixel_visitor *const visitors[] = {
        [TS_POOL_MAXIMUM] = maximum,
        [TS_POOL_WINNERS] = find_winners,
        [TS_POOL_MAXIMUM_BACKWARD] = maximum_backward,
        [TS_POOL_AVERAGE] = average,
        [TS_POOL_AVERAGE_BACKWARD] = average_backward,
    };
    double taps = grid == &args->output
                      ? (double)args->z.kernel * args->y.kernel * args->x.kernel
                      : overlap_of(&args->z) * overlap_of(&args->y) * overlap_of(&args->x);
    ts_pixel_visit(grid, taps, visitors[pass], args);
    return TS_OK;
}
