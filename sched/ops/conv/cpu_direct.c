/* The map and image products by a kernel that takes any geometry as it comes, with nothing to
 * compile or to keep. Both are one sum: a pixel of the result gathers a pixel of the source through
 * each tap. */
#include <string.h>

#include "core/integer.h"
#include "ops/conv/cpu.h"
#include "ops/conv/cpu_vectors.h"

/* About what one core does in the 0.25 ms that oneDNN takes to choose and compile a kernel. */
#define SMALL_MULTIPLY_ADDS (1 << 22)
#define PACKING_PIXELS 32 /* packing the filter costs as much as using it so often */
#define PARALLEL_FROM (1 << 18)
#define TAPS_AT_ONCE 32
#define LANES 8

static bool small_tiles_are_direct = true;

typedef struct gather {
    const ts_conv_problem *problem;
    const ts_conv_vectors *vectors;
    bool to_map;
    const int64_t *result_size, *source_size;
    int64_t taps;
    ts_conv_channels channels;
    const float *source, *bias;
    float *result;
    float *filter; /* [tap][group][source channel][padded result channel] */
    float *zeros;  /* a pixel of the source */
} gather;

static bool reaches_too_far(const ts_conv_problem *p)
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

/* With the idle lanes of a typical vector, and the idle pixels at the end of a row. */
static double multiply_adds(const ts_conv_problem *p)
{
    int64_t filter = p->groups * ts_round_up(p->map_channels, LANES) * p->kernel[0] * p->kernel[1] *
                     p->kernel[2] * ts_round_up(p->image_channels, LANES);
    int64_t pixels = p->batch * p->map[0] * p->map[1] * ts_round_up(p->map[2], TS_TAP_PIXELS);
    return (double)(pixels + PACKING_PIXELS) * (double)filter;
}

static bool is_direct(const ts_conv_problem *p, ts_conv_product product)
{
    if (product == TS_CONV_FILTER)
        return false;
    /* Vectors lie along the channels of one group, so thin groups would leave them empty. */
    bool suits = p->groups == 1 || ts_min(p->image_channels, p->map_channels) >= LANES;
    return (small_tiles_are_direct && suits && multiply_adds(p) <= SMALL_MULTIPLY_ADDS) ||
           reaches_too_far(p);
}

void ts_conv_direct_take_small_tiles(bool takes)
{
    small_tiles_are_direct = takes;
}

static gather describe(const ts_conv_problem *p, ts_conv_product product)
{
    bool to_map = product == TS_CONV_MAP;
    gather g = { .problem = p,
                 .vectors = ts_conv_vectors_best(),
                 .to_map = to_map,
                 .result_size = to_map ? p->map : p->image,
                 .source_size = to_map ? p->image : p->map,
                 .taps = p->kernel[0] * p->kernel[1] * p->kernel[2],
                 .channels = { .groups = p->groups,
                               .source = to_map ? p->image_channels : p->map_channels,
                               .result = to_map ? p->map_channels : p->image_channels } };
    g.channels.padded = ts_round_up(g.channels.result, g.vectors->lanes);
    return g;
}

static int64_t tap_floats(const gather *g)
{
    return g->channels.groups * g->channels.source * g->channels.padded;
}

static int64_t workspace(const ts_conv_problem *problem, ts_conv_product product, int threads)
{
    (void)threads;
    gather g = describe(problem, product);
    return (g.taps * tap_floats(&g) + problem->groups * g.channels.source) * (int64_t)sizeof(float);
}

static void pack_filter(const gather *g, const float *from)
{
    const ts_conv_problem *p = g->problem;
    int64_t map_step = g->to_map ? 1 : g->channels.padded;
    int64_t image_step = g->to_map ? g->channels.padded : 1;
    for (int64_t group = 0; group < p->groups; group++)
        for (int64_t k = 0; k < p->map_channels; k++)
            for (int64_t tap = 0; tap < g->taps; tap++) {
                float *to = g->filter + tap * tap_floats(g) +
                            group * g->channels.source * g->channels.padded + k * map_step;
                for (int64_t c = 0; c < p->image_channels; c++)
                    to[c * image_step] = *from++;
            }
}

/* Pixels of one row of the result that the same taps reach: in an image, those a stride apart. */
typedef struct batch {
    int64_t sample, at[TS_MAX_SPATIAL_AXES];
    ts_conv_pixels pixels;
    int count;
    ts_conv_tap taps[TAPS_AT_ONCE];
} batch;

static void add_row_of_taps(const gather *g, batch *b, const float *row, const float *weights)
{
    int64_t pixel_floats = g->channels.groups * g->channels.source;
    int64_t step = g->to_map ? g->problem->stride[2] : 1;
    for (int64_t k = 0, x; k < g->problem->kernel[2]; k++) {
        if (!ts_conv_follow_tap(g->problem, g->to_map, 2, b->at[2], k, &x))
            continue;
        ts_conv_tap *tap = &b->taps[b->count++];
        tap->weights = weights + k * tap_floats(g);
        for (int i = 0; i < TS_TAP_PIXELS; i++, x += step)
            tap->sources[i] = x >= 0 && x < g->source_size[2] ? row + x * pixel_floats : g->zeros;
        if (b->count == TAPS_AT_ONCE) {
            g->vectors->add_taps(b->taps, b->count, &g->channels, &b->pixels);
            b->count = 0;
        }
    }
}

static void add_taps(const gather *g, batch *b)
{
    const int64_t *kernel = g->problem->kernel;
    const int64_t *size = g->source_size;
    int64_t row_floats = size[2] * g->channels.groups * g->channels.source;
    b->count = 0;
    for (int64_t i = 0, z; i < kernel[0]; i++)
        for (int64_t j = 0, y;
             j < kernel[1] && ts_conv_tap_lands(g->problem, g->to_map, 0, b->at[0], i, &z); j++)
            if (ts_conv_tap_lands(g->problem, g->to_map, 1, b->at[1], j, &y))
                add_row_of_taps(g, b,
                                g->source + ((b->sample * size[0] + z) * size[1] + y) * row_floats,
                                g->filter + (i * kernel[1] + j) * kernel[2] * tap_floats(g));
    g->vectors->add_taps(b->taps, b->count, &g->channels, &b->pixels);
}

static void gather_row(const gather *g, int64_t row)
{
    const int64_t *size = g->result_size;
    int64_t pixel_floats = g->channels.groups * g->channels.result;
    float *result = g->result + row * size[2] * pixel_floats;
    if (!g->bias)
        memset(result, 0, (size_t)(size[2] * pixel_floats) * sizeof *result);
    for (int64_t x = 0; g->bias && x < size[2]; x++)
        memcpy(result + x * pixel_floats, g->bias, (size_t)pixel_floats * sizeof *result);

    batch b;
    b.sample = row / size[1] / size[0];
    b.at[0] = row / size[1] % size[0];
    b.at[1] = row % size[1];
    int64_t step = g->to_map ? 1 : ts_min(g->problem->stride[2], size[2]);
    for (int64_t first = 0; first < step; first++) {
        int64_t left = ts_ceil_div(size[2] - first, step);
        for (b.at[2] = first; left > 0; b.at[2] += step * TS_TAP_PIXELS, left -= TS_TAP_PIXELS) {
            b.pixels = (ts_conv_pixels){ result + b.at[2] * pixel_floats, step * pixel_floats,
                                         ts_min(left, TS_TAP_PIXELS) };
            add_taps(g, &b);
        }
    }
}

static void compute(const ts_conv_problem *problem, ts_conv_product product,
                    const ts_conv_memory *memory, int threads)
{
    gather g = describe(problem, product);
    g.source = g.to_map ? memory->image : memory->map;
    g.result = g.to_map ? memory->map : memory->image;
    g.bias = memory->bias;
    g.filter = memset(memory->workspace, 0, (size_t)workspace(problem, product, threads));
    g.zeros = g.filter + g.taps * tap_floats(&g);
    pack_filter(&g, memory->filter);

    int64_t rows = problem->batch * g.result_size[0] * g.result_size[1];
    bool parallel = multiply_adds(problem) >= PARALLEL_FROM;
#pragma omp parallel for schedule(static) num_threads(threads) if (parallel)
    for (int64_t row = 0; row < rows; row++)
        gather_row(&g, row);
}

const ts_conv_cpu_method ts_conv_cpu_direct = { is_direct, workspace, compute };
