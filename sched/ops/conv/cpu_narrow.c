/* The image product for a few image channels, as in a photograph's gradient. Those would leave most
 * of a vector idle, so its lanes take a whole row of the kernel instead. Each row of the image is
 * the sum of some matrix products, whose results are then added up where their windows overlap. */
#include <string.h>

#include "core/integer.h"
#include "ops/conv/cpu.h"
#include "ops/conv/cpu_vectors.h"

enum {
    MOST_CHANNELS = 4,
    FEWEST_MAP_CHANNELS = 8,
    BATCH = 16 * TS_BLOCK_ROWS, /* pixels of the map */
    PARALLEL_FROM = 1 << 18,    /* multiplications */
};

typedef struct product {
    const ts_conv_problem *problem;
    const ts_conv_vectors *vectors;
    int64_t run, width; /* floats in a row of the kernel, and in whole vectors */
    int64_t kernel_rows, image_rows;
    int64_t threads;

    const float *map, *bias;
    float *image;
    float *filter; /* [row of the kernel][map channel][width] */
} product;

static bool takes(const ts_conv_problem *p, ts_conv_product which)
{
    return which == TS_CONV_IMAGE && p->groups == 1 && p->image_channels > 0 &&
           p->image_channels <= MOST_CHANNELS && p->map_channels >= FEWEST_MAP_CHANNELS &&
           p->kernel[2] > 1 && p->dilation[2] == 1 &&
           p->kernel[2] * p->image_channels <= TS_MOST_BLOCK_COLUMNS;
}

static product lay_out(const ts_conv_problem *problem, int threads)
{
    product p = { .problem = problem,
                  .vectors = ts_conv_vectors_best(),
                  .run = problem->kernel[2] * problem->image_channels,
                  .kernel_rows = problem->kernel[0] * problem->kernel[1],
                  .image_rows = problem->batch * problem->image[0] * problem->image[1] };
    p.width = ts_round_up(p.run, p.vectors->lanes);
    ts_shape map = ts_conv_map_shape(problem);
    bool is_large =
        ts_saturating_mul(ts_shape_volume(&map), p.kernel_rows * p.width) >= PARALLEL_FROM;
    p.threads = is_large ? ts_clamp(p.image_rows, 1, threads) : 1;
    return p;
}

static int64_t filter_floats(const product *p)
{
    return p->kernel_rows * p->problem->map_channels * p->width;
}

static int64_t workspace(const ts_conv_problem *problem, ts_conv_product which, int threads)
{
    (void)which;
    product p = lay_out(problem, threads);
    int64_t sums = ts_min(BATCH, problem->map[2]) * p.width;
    return (filter_floats(&p) + p.threads * sums) * (int64_t)sizeof(float);
}

static void pack_filter(const product *p, const float *taps)
{
    int64_t channels = p->problem->map_channels;
    memset(p->filter, 0, (size_t)filter_floats(p) * sizeof *taps);
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t row = 0; row < p->kernel_rows; row++, taps += p->run)
            memcpy(p->filter + (row * channels + channel) * p->width, taps,
                   (size_t)p->run * sizeof *taps);
}

/* What some columns of the map give to a row of the image. False if no window reaches that row. */
static bool multiply(const product *p, int64_t row, ts_span pixels, float *sums)
{
    const ts_conv_problem *c = p->problem;
    int64_t sample = row / c->image[1] / c->image[0];
    bool any = false;
    for (int64_t k = 0; k < p->kernel_rows; k++) {
        int64_t z, y;
        if (!ts_conv_tap_lands(c, false, 0, row / c->image[1] % c->image[0], k / c->kernel[1],
                               &z) ||
            !ts_conv_tap_lands(c, false, 1, row % c->image[1], k % c->kernel[1], &y))
            continue;
        int64_t first = ((sample * c->map[0] + z) * c->map[1] + y) * c->map[2] + pixels.begin;
        p->vectors->multiply_block(&(ts_conv_block){
            .rows = ts_span_size(pixels),
            .columns = p->width,
            .depth = c->map_channels,
            .left = p->map + first * c->map_channels,
            .left_row_step = c->map_channels,
            .left_depth_step = 1,
            .right = p->filter + k * c->map_channels * p->width,
            .right_step = p->width,
            .sums = sums,
            .sum_step = p->width,
            .adds = any,
        });
        any = true;
    }
    return any;
}

static void make_row(const product *p, int64_t row, float *sums)
{
    const ts_conv_problem *c = p->problem;
    int64_t floats = c->image[2] * c->image_channels;
    float *to = memset(p->image + row * floats, 0, (size_t)floats * sizeof *to);
    for (int64_t i = 0; p->bias && i < floats; i++)
        to[i] = p->bias[i % c->image_channels];

    for (int64_t first = 0; first < c->map[2]; first += BATCH) {
        ts_span pixels = { first, ts_min(first + BATCH, c->map[2]) };
        if (!multiply(p, row, pixels, sums))
            return;
        for (int64_t x = pixels.begin; x < pixels.end; x++) {
            const float *from = sums + (x - first) * p->width;
            int64_t at = (x * c->stride[2] - c->pad_before[2]) * c->image_channels;
            int64_t end = ts_min(p->run, floats - at);
#pragma omp simd
            for (int64_t i = ts_max(-at, 0); i < end; i++)
                to[at + i] += from[i];
        }
    }
}

static void run(const ts_conv_problem *problem, ts_conv_product which, const ts_conv_memory *memory,
                int threads)
{
    (void)which;
    product p = lay_out(problem, threads);
    p.map = memory->map;
    p.bias = memory->bias;
    p.image = memory->image;
    p.filter = memory->workspace;
    pack_filter(&p, memory->filter);

#pragma omp parallel for schedule(static) if (p.threads > 1)
    for (int64_t part = 0; part < p.threads; part++) {
        float *sums =
            p.filter + filter_floats(&p) + part * ts_min(BATCH, problem->map[2]) * p.width;
        int64_t end = p.image_rows * (part + 1) / p.threads;
        for (int64_t row = p.image_rows * part / p.threads; row < end; row++)
            make_row(&p, row, sums);
    }
}

const ts_conv_cpu_method ts_conv_cpu_narrow = { takes, workspace, run };
