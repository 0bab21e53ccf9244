/* The filter product of a depthwise convolution, with channels in the vector lanes. */
#include <string.h>

#include "core/integer.h"
#include "ops/conv/cpu_filter.h"
#include "ops/conv/cpu_vectors.h"

/* The floats of a map row that are taken at a time, so that every tap finds them in the cache. */
#define STRETCH 3072

static int64_t map_rows(const ts_conv_problem *p)
{
    return p->batch * p->map[0] * p->map[1];
}

static int64_t taps(const ts_conv_problem *p)
{
    return p->kernel[0] * p->kernel[1] * p->kernel[2];
}

/* Each part has its totals, and the sums of its current row, which keep rounding errors small. */
int64_t ts_conv_depthwise_filter_workspace(const ts_conv_problem *p, int threads)
{
    return ts_min(threads, map_rows(p)) * 2 * taps(p) * p->groups * (int64_t)sizeof(float);
}

static void add_row(const ts_conv_problem *p, const ts_conv_memory *memory, int64_t row,
                    float *sums)
{
    const ts_conv_vectors *vectors = ts_conv_vectors_best();
    int64_t channels = p->groups;
    const float *map = (const float *)memory->map + row * p->map[2] * channels;
    int64_t stretch = ts_max(STRETCH / channels, 16);

    for (int64_t begin = 0; begin < p->map[2]; begin += stretch) {
        int64_t end = ts_min(begin + stretch, p->map[2]);
        for (int64_t kernel_row = 0; kernel_row < p->kernel[0] * p->kernel[1]; kernel_row++) {
            const float *image = ts_conv_image_row(p, memory->image, row, kernel_row);
            for (int64_t tap = 0; image && tap < p->kernel[2]; tap++) {
                int64_t shift = tap * p->dilation[2] - p->pad_before[2];
                int64_t first = ts_max(begin, ts_ceil_div(-shift, p->stride[2]));
                int64_t last = ts_min(end, ts_ceil_div(p->image[2] - shift, p->stride[2]));
                if (first < last)
                    vectors->multiply_channels(image + (first * p->stride[2] + shift) * channels,
                                               p->stride[2] * channels, map + first * channels,
                                               last - first, channels,
                                               sums + (kernel_row * p->kernel[2] + tap) * channels);
            }
        }
    }
}

void ts_conv_depthwise_filter_run(const ts_conv_problem *p, const ts_conv_memory *memory,
                                  int threads)
{
    int64_t rows = map_rows(p);
    int64_t parts = ts_min(threads, rows);
    int64_t size = taps(p) * p->groups;
    float *totals = memset(memory->workspace, 0, (size_t)(2 * parts * size) * sizeof(float));

#pragma omp parallel for schedule(static) if (parts > 1)
    for (int64_t part = 0; part < parts; part++) {
        float *total = totals + 2 * part * size;
        float *sums = total + size;
        for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; row++) {
            add_row(p, memory, row, sums);
#pragma omp simd
            for (int64_t i = 0; i < size; i++) {
                total[i] += sums[i];
                sums[i] = 0;
            }
        }
    }

    float *filter = memory->filter;
    for (int64_t channel = 0; channel < p->groups; channel++)
        for (int64_t tap = 0; tap < taps(p); tap++) {
            float sum = 0;
            for (int64_t part = 0; part < parts; part++)
                sum += totals[2 * part * size + tap * p->groups + channel];
            *filter++ = sum;
        }
}
