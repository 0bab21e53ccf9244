/* The map and image products of a strided kernel, as matrix products.
 *
 * A *phase* is a grid of result pixels that the same taps reach: all of a map, and in an image
 * those a stride apart. The threads pack the filter together. Then each takes a batch of a phase's
 * pixels at a time, and copies what they see through a tap next to each other. */
#include <string.h>

#include "core/integer.h"
#include "host/transpose.h"
#include "ops/conv/cpu.h"
#include "ops/conv/cpu_vectors.h"

enum {
    AXES = TS_MAX_SPATIAL_AXES,
    FEWEST_CHANNELS = 32,
    LONGEST_STRIDE = 4,
    BATCH = 12 * TS_BLOCK_ROWS, /* pixels */
    MOST_DEPTH = 256,           /* source channels in one product */
    MOST_ROUND = 512,           /* result channels for each packing of the filter */
    FILTER_FLOATS = 1 << 20,    /* likewise */
};

typedef struct product {
    const ts_conv_problem *problem;
    const ts_conv_vectors *vectors;
    bool to_map;
    const int64_t *source_size, *result_size;
    int64_t source_channels, result_channels;
    int64_t taps;
    int64_t width, round; /* result channels in a panel, and in a round */
    int64_t depth;
    int64_t threads;

    const float *source, *bias;
    float *result;
    float *filter; /* [tap][panel][source channel][width] */
} product;

typedef struct phase {
    int64_t first[AXES], step[AXES], size[AXES];
} phase;

typedef struct batch {
    const phase *phase;
    int64_t count;
    struct {
        int64_t sample, at[AXES]; /* in the phase's grid */
    } pixels[BATCH];
    ts_span channels;
    float *seen; /* [pixel][depth] */
    float *sums; /* [pixel][round] */
    bool begun;
} batch;

static bool takes(const ts_conv_problem *p, ts_conv_product which)
{
    int64_t stride = ts_max(ts_max(p->stride[0], p->stride[1]), p->stride[2]);
    return which != TS_CONV_FILTER && p->groups == 1 && stride > 1 && stride <= LONGEST_STRIDE &&
           ts_conv_fills_vectors(p, FEWEST_CHANNELS);
}

static product lay_out(const ts_conv_problem *problem, ts_conv_product which, int threads)
{
    bool to_map = which == TS_CONV_MAP;
    product p = { .problem = problem,
                  .vectors = ts_conv_vectors_best(),
                  .to_map = to_map,
                  .source_size = to_map ? problem->image : problem->map,
                  .result_size = to_map ? problem->map : problem->image,
                  .source_channels = to_map ? problem->image_channels : problem->map_channels,
                  .result_channels = to_map ? problem->map_channels : problem->image_channels,
                  .taps = problem->kernel[0] * problem->kernel[1] * problem->kernel[2] };
    p.width = ts_min(p.vectors->block_columns, p.result_channels);
    int64_t panels = ts_ceil_div(p.result_channels, p.width);
    int64_t most = ts_clamp(FILTER_FLOATS / (p.taps * p.source_channels), p.width, MOST_ROUND);
    p.round = ts_ceil_div(panels, ts_ceil_div(panels, most / p.width)) * p.width;
    p.depth = ts_min(p.source_channels, MOST_DEPTH);
    int64_t places = problem->batch * problem->map[0] * problem->map[1] * problem->map[2];
    p.threads = ts_clamp(places / TS_BLOCK_ROWS, 1, threads);
    return p;
}

static int64_t filter_floats(const product *p)
{
    return p->taps * p->source_channels * p->round;
}

/* A line more than they hold, so that the rows do not fall in the same cache sets. */
static int64_t sum_step(const product *p)
{
    return p->round + 16;
}

static int64_t thread_floats(const product *p)
{
    return BATCH * (p->depth + sum_step(p));
}

static int64_t workspace(const ts_conv_problem *problem, ts_conv_product which, int threads)
{
    product p = lay_out(problem, which, threads);
    return (filter_floats(&p) + p.threads * thread_floats(&p)) * (int64_t)sizeof(float);
}

/* `column` counts from the start of the round. */
static float *panel_of(const product *p, int64_t tap, int64_t column)
{
    return p->filter + (tap * p->round + column) * p->source_channels;
}

static void pack_panel(const product *p, const float *filter, int64_t tap, ts_span channels,
                       float *panel)
{
    int64_t step = p->taps * p->problem->image_channels;
    filter += tap * p->problem->image_channels;
    if (p->to_map) {
        ts_transpose(filter + channels.begin * step, step, p->source_channels,
                     ts_span_size(channels), p->width, panel);
        return;
    }
    for (int64_t i = 0; i < p->source_channels; i++)
        memcpy(panel + i * p->width, filter + i * step + channels.begin,
               (size_t)ts_span_size(channels) * sizeof *panel);
}

/* Where a tap takes the phase's first pixel, perhaps outside the source. False between strides. */
static bool follow_tap(const product *p, const phase *ph, int64_t tap, int64_t origin[AXES])
{
    const ts_conv_problem *c = p->problem;
    for (int i = AXES - 1; i >= 0; tap /= c->kernel[i--])
        if (!ts_conv_follow_tap(c, p->to_map, i, ph->first[i], tap % c->kernel[i], &origin[i]))
            return false;
    return true;
}

static void copy_seen(const product *p, const batch *b, const int64_t origin[AXES],
                      ts_span channels)
{
    size_t bytes = (size_t)ts_span_size(channels) * sizeof(float);
    for (int64_t n = 0; n < b->count; n++) {
        int64_t pixel = b->pixels[n].sample;
        bool inside = true;
        for (int i = 0; i < AXES && inside; i++) {
            int64_t at = origin[i] + b->pixels[n].at[i] * (p->to_map ? p->problem->stride[i] : 1);
            inside = at >= 0 && at < p->source_size[i];
            pixel = pixel * p->source_size[i] + at;
        }
        if (inside)
            memcpy(b->seen + n * p->depth, p->source + pixel * p->source_channels + channels.begin,
                   bytes);
        else
            memset(b->seen + n * p->depth, 0, bytes);
    }
}

static void add_tap(const product *p, batch *b, int64_t tap, const int64_t origin[AXES])
{
    int64_t columns = ts_span_size(b->channels);
    for (int64_t first = 0; first < p->source_channels; first += p->depth, b->begun = true) {
        ts_span seen = { first, ts_min(first + p->depth, p->source_channels) };
        copy_seen(p, b, origin, seen);
        for (int64_t column = 0; column < columns; column += p->width) {
            int64_t next = column + p->width < columns ? column + p->width : column;
            p->vectors->multiply_block(&(ts_conv_block){
                .rows = b->count,
                .columns = ts_min(p->width, columns - column),
                .depth = ts_span_size(seen),
                .left = b->seen,
                .left_row_step = p->depth,
                .left_depth_step = 1,
                .right = panel_of(p, tap, column) + first * p->width,
                .right_step = p->width,
                .sums = b->sums + column,
                .sum_step = sum_step(p),
                .adds = b->begun,
                .next = panel_of(p, tap, next) + first * p->width,
                .next_floats = ts_span_size(seen) * p->width,
            });
        }
    }
}

static void store_sums(const product *p, const batch *b)
{
    int64_t columns = ts_span_size(b->channels);
    for (int64_t n = 0; n < b->count; n++) {
        int64_t pixel = b->pixels[n].sample;
        for (int i = 0; i < AXES; i++)
            pixel = pixel * p->result_size[i] + b->phase->first[i] +
                    b->pixels[n].at[i] * b->phase->step[i];
        float *to = p->result + pixel * p->result_channels + b->channels.begin;
        if (b->begun)
            memcpy(to, b->sums + n * sum_step(p), (size_t)columns * sizeof *to);
        else
            memset(to, 0, (size_t)columns * sizeof *to);
        if (!p->bias)
            continue;
#pragma omp simd
        for (int64_t c = 0; c < columns; c++)
            to[c] += p->bias[b->channels.begin + c];
    }
}

static void run_batch(const product *p, batch *b, ts_span pixels)
{
    b->count = ts_span_size(pixels);
    for (int64_t n = 0; n < b->count; n++) {
        int64_t rest = pixels.begin + n;
        for (int i = AXES - 1; i >= 0; rest /= b->phase->size[i--])
            b->pixels[n].at[i] = rest % b->phase->size[i];
        b->pixels[n].sample = rest;
    }
    b->begun = false;
    for (int64_t tap = 0, origin[AXES]; tap < p->taps; tap++)
        if (follow_tap(p, b->phase, tap, origin))
            add_tap(p, b, tap, origin);
    store_sums(p, b);
}

/* False past the last. */
static bool phase_at(const product *p, int64_t index, phase *out)
{
    for (int i = AXES - 1; i >= 0; index /= out->step[i--]) {
        out->step[i] = p->to_map ? 1 : p->problem->stride[i];
        out->first[i] = index % out->step[i];
        out->size[i] = ts_ceil_div(p->result_size[i] - out->first[i], out->step[i]);
    }
    return index == 0;
}

static void run_part(const product *p, int64_t part, ts_span round)
{
    phase ph;
    batch b = { .phase = &ph, .channels = round };
    b.seen = p->filter + filter_floats(p) + part * thread_floats(p);
    b.sums = b.seen + BATCH * p->depth;
    for (int64_t index = 0; phase_at(p, index, &ph); index++) {
        int64_t pixels = p->problem->batch * ph.size[0] * ph.size[1] * ph.size[2];
        int64_t end = pixels * (part + 1) / p->threads;
        for (int64_t first = pixels * part / p->threads; first < end; first += BATCH)
            run_batch(p, &b, (ts_span){ first, ts_min(first + BATCH, end) });
    }
}

static void run(const ts_conv_problem *problem, ts_conv_product which, const ts_conv_memory *memory,
                int threads)
{
    product p = lay_out(problem, which, threads);
    p.source = p.to_map ? memory->image : memory->map;
    p.result = p.to_map ? memory->map : memory->image;
    p.bias = memory->bias;
    p.filter = memory->workspace;

#pragma omp parallel if (p.threads > 1)
    for (int64_t first = 0; first < p.result_channels; first += p.round) {
        ts_span round = { first, ts_min(first + p.round, p.result_channels) };
#pragma omp for schedule(static) collapse(2)
        for (int64_t tap = 0; tap < p.taps; tap++)
            for (int64_t at = round.begin; at < round.end; at += p.width)
                pack_panel(&p, memory->filter, tap,
                           (ts_span){ at, ts_min(at + p.width, round.end) },
                           panel_of(&p, tap, at - first));
#pragma omp for schedule(static)
        for (int64_t part = 0; part < p.threads; part++)
            run_part(&p, part, round);
    }
}

const ts_conv_cpu_method ts_conv_cpu_strided = { takes, workspace, run };
