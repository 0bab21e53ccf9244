/* Winograd's filter product. A *job* is one layer of taps, a slice of the map's channels and one of
 * the image's, whose planes of sums stay in a thread's cache while the quads go by. With too few
 * such blocks to share out, jobs also split the quads into parts, which are then added in order. */
#include <string.h>

#include "ops/conv/cpu_winograd.h"

enum {
    MAP_SLICE = 128,
    IMAGE_SLICE = 128,
    BATCH = 48, /* quads */
};

typedef struct product {
    const ts_winograd *w;
    int64_t map_slice, image_slice, map_slices, image_slices;
    int64_t blocks, parts, threads;
    int64_t quad_plane, window_plane, sum_plane; /* floats apart */
    int64_t filter_floats;

    float *image, *map, *filter;
    float *zeros;
    float *partials; /* a filter for each part after the first */
    float *scratch;
} product;

typedef struct job {
    ts_span quads, map_channels, image_channels;
    int64_t layer;
    float *filter;
    float *spread_quads, *windows, *sums;
} job;

static int64_t slice_of(int64_t channels, int64_t most)
{
    return ts_round_up(ts_ceil_div(channels, ts_ceil_div(channels, most)), 16);
}

static product lay_out(const ts_winograd *w, int threads)
{
    product p = { .w = w,
                  .map_slice = slice_of(w->result_channels, MAP_SLICE),
                  .image_slice = slice_of(w->source_channels, IMAGE_SLICE),
                  .filter_floats = w->result_channels * w->layers * 9 * w->source_channels };
    p.map_slices = ts_ceil_div(w->result_channels, p.map_slice);
    p.image_slices = ts_ceil_div(w->source_channels, p.image_slice);
    p.blocks = w->layers * p.map_slices * p.image_slices;
    /* Until at most an eighth of the threads' turns are idle. */
    for (p.parts = 1; (p.parts + 1) * BATCH <= w->quads; p.parts++)
        if (8 * p.blocks * p.parts >= 7 * ts_round_up(p.blocks * p.parts, threads))
            break;
    p.threads = ts_min(threads, p.blocks * p.parts);
    int64_t batch = ts_min(BATCH, w->quads);
    p.quad_plane = ts_plane_floats(batch * p.map_slice);
    p.window_plane = ts_plane_floats(batch * p.image_slice);
    p.sum_plane = ts_plane_floats(p.map_slice * p.image_slice);
    return p;
}

static int64_t zero_floats(const product *p)
{
    return ts_max(p->map_slice, p->image_slice);
}

static int64_t thread_floats(const product *p)
{
    return TS_PLANES * (p->quad_plane + p->window_plane + p->sum_plane);
}

int64_t ts_winograd_filter_workspace(const ts_winograd *w, int threads)
{
    product p = lay_out(w, threads);
    return (zero_floats(&p) + (p.parts - 1) * p.filter_floats + p.threads * thread_floats(&p)) *
           (int64_t)sizeof(float);
}

static job job_of(const product *p, int64_t index, float *scratch)
{
    const ts_winograd *w = p->w;
    int64_t part = index / p->blocks;
    int64_t block = index % p->blocks;
    int64_t map = block / p->image_slices % p->map_slices * p->map_slice;
    int64_t image = block % p->image_slices * p->image_slice;
    return (job){
        .quads = { w->quads * part / p->parts, w->quads * (part + 1) / p->parts },
        .map_channels = { map, ts_min(map + p->map_slice, w->result_channels) },
        .image_channels = { image, ts_min(image + p->image_slice, w->source_channels) },
        .layer = block / p->image_slices / p->map_slices,
        .filter = part ? p->partials + (part - 1) * p->filter_floats : p->filter,
        .spread_quads = scratch,
        .windows = scratch + TS_PLANES * p->quad_plane,
        .sums = scratch + TS_PLANES * (p->quad_plane + p->window_plane),
    };
}

static void spread_batch(const product *p, const job *j, ts_span quads)
{
    const ts_winograd *w = p->w;
    ts_winograd_pixels map = { p->map + j->map_channels.begin, p->zeros };
    ts_winograd_pixels image = { p->image + j->image_channels.begin, p->zeros };
    ts_quad quad = ts_quad_at(w, quads.begin);
    for (int64_t i = 0; i < ts_span_size(quads); i++, ts_quad_advance(w, &quad)) {
        float *pixels[TS_PLANES];
        ts_quad_pixels(w, &quad, map, pixels);
        w->vectors->spread_quad(pixels, ts_span_size(j->map_channels),
                                (ts_planes){ j->spread_quads + i * p->map_slice, p->quad_plane });
        ts_quad_window(w, &quad, j->layer, image, pixels);
        w->vectors->spread_window(pixels, ts_span_size(j->image_channels),
                                  (ts_planes){ j->windows + i * p->image_slice, p->window_plane });
    }
}

static void run_job(const product *p, const job *j)
{
    const ts_winograd *w = p->w;
    for (int64_t first = j->quads.begin; first < j->quads.end; first += BATCH) {
        ts_span quads = { first, ts_min(first + BATCH, j->quads.end) };
        spread_batch(p, j, quads);
        for (int64_t plane = 0; plane < TS_PLANES; plane++)
            w->vectors->multiply_block(&(ts_conv_block){
                .rows = ts_span_size(j->map_channels),
                .columns = ts_span_size(j->image_channels),
                .depth = ts_span_size(quads),
                .left = j->spread_quads + plane * p->quad_plane,
                .left_row_step = 1,
                .left_depth_step = p->map_slice,
                .right = j->windows + plane * p->window_plane,
                .right_step = p->image_slice,
                .sums = j->sums + plane * p->sum_plane,
                .sum_step = p->image_slice,
                .adds = first > j->quads.begin,
                .next = j->sums + (plane + 1) % TS_PLANES * p->sum_plane,
                .next_floats = p->map_slice * p->image_slice,
            });
    }
    ts_planes from = { j->sums, p->sum_plane };
    for (int64_t k = j->map_channels.begin; k < j->map_channels.end; k++) {
        float *taps = j->filter + (k * w->layers + j->layer) * 9 * w->source_channels;
        w->vectors->gather_filter(from, ts_span_size(j->image_channels),
                                  taps + j->image_channels.begin, w->source_channels);
        from.first += p->image_slice;
    }
}

void ts_winograd_filter_run(const ts_winograd *w, const ts_conv_memory *memory, int threads)
{
    product p = lay_out(w, threads);
    p.image = memory->image;
    p.map = memory->map;
    p.filter = memory->filter;
    p.zeros = memset(memory->workspace, 0, (size_t)zero_floats(&p) * sizeof(float));
    p.partials = p.zeros + zero_floats(&p);
    p.scratch = p.partials + (p.parts - 1) * p.filter_floats;
    int64_t jobs = p.blocks * p.parts;

#pragma omp parallel if (p.threads > 1)
    {
#pragma omp for schedule(static)
        for (int64_t thread = 0; thread < p.threads; thread++)
            for (int64_t i = jobs * thread / p.threads; i < jobs * (thread + 1) / p.threads; i++) {
                job j = job_of(&p, i, p.scratch + thread * thread_floats(&p));
                run_job(&p, &j);
            }
        for (int64_t part = 1; part < p.parts; part++) {
            const float *partial = p.partials + (part - 1) * p.filter_floats;
#pragma omp for simd schedule(static)
            for (int64_t i = 0; i < p.filter_floats; i++)
                p.filter[i] += partial[i];
        }
    }
}
