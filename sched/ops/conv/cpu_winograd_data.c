/* Winograd's map and image products. The threads spread the filter together, and then each takes a
 * few quads at a time, whose planes stay in its second-level cache while the filter streams by. */
#include <stdatomic.h>
#include <string.h>

#include "host/transpose.h"
#include "ops/conv/cpu_winograd.h"

enum {
    WINDOW_FLOATS = 96 * 1024, /* a thread's spread windows */
    FILTER_FLOATS =
        1024 * 1024,   /* a larger spread filter is taken some result channels at a time */
    FEWEST_QUADS = 12, /* in a batch */
    MOST_QUADS = 36,
    STRIP = 16, /* source channels of the filter that are spread at a time */
};

typedef struct product {
    const ts_winograd *w;
    bool to_map;
    int64_t depth; /* of the matrix products */
    int64_t width; /* result channels in a panel */
    int64_t round; /* result channels for each spreading of the filter */
    int64_t batch; /* quads */
    int64_t threads;
    int64_t filter_plane, window_plane, sum_plane; /* floats apart */

    float *source, *result;
    const float *taps, *bias;
    float *filter; /* [panel][plane][depth][width] */
    float *zeros;  /* a pixel of the source */
    float *scratch;
} product;

static product lay_out(const ts_winograd *w, int threads)
{
    product p = { .w = w, .depth = w->layers * w->source_channels };
    p.width = ts_min(w->vectors->block_columns, w->result_channels);
    int64_t panels = ts_ceil_div(w->result_channels, p.width);
    int64_t rounds =
        ts_ceil_div(panels, ts_max(FILTER_FLOATS / (TS_PLANES * p.depth * p.width), 1));
    p.round = ts_ceil_div(panels, rounds) * p.width;
    p.batch = ts_clamp(WINDOW_FLOATS / (TS_PLANES * p.depth), FEWEST_QUADS, MOST_QUADS) /
              TS_BLOCK_ROWS * TS_BLOCK_ROWS;
    p.threads = ts_clamp(w->quads / TS_BLOCK_ROWS, 1, threads);
    p.batch = ts_min(p.batch, ts_round_up(ts_ceil_div(w->quads, p.threads), TS_BLOCK_ROWS));
    p.filter_plane = ts_plane_floats(p.depth * p.width);
    p.window_plane = ts_plane_floats(p.batch * p.depth);
    p.sum_plane = ts_plane_floats(p.batch * p.width);
    return p;
}

static int64_t filter_floats(const product *p)
{
    return p->round / p->width * TS_PLANES * p->filter_plane;
}

/* Its windows, its sums, and a pixel for the results that fall outside. */
static int64_t thread_floats(const product *p)
{
    return TS_PLANES * (p->window_plane + p->sum_plane) + ts_plane_floats(p->width);
}

int64_t ts_winograd_data_workspace(const ts_winograd *w, int threads)
{
    product p = lay_out(w, threads);
    return (filter_floats(&p) + w->source_channels + p.threads * thread_floats(&p)) *
           (int64_t)sizeof(float);
}

/* A strip of rows of one panel, whose result channels are `channels`. */
static void spread_strip(const product *p, ts_span channels, int64_t row, float *panel)
{
    const ts_winograd *w = p->w;
    int64_t count = ts_span_size(channels);
    int64_t layer = row / w->source_channels;
    int64_t source = row % w->source_channels;
    ts_planes to = { panel + row * p->width, p->filter_plane };
    if (p->to_map) {
        _Alignas(64) float turned[STRIP][9][TS_MOST_BLOCK_COLUMNS];
        const float *from = p->taps + (channels.begin * w->layers + layer) * 9 * w->source_channels;
        for (int64_t tap = 0; tap < 9; tap++)
            ts_transpose(from + tap * w->source_channels + source, 9 * p->depth, STRIP, count,
                         (int64_t)9 * TS_MOST_BLOCK_COLUMNS, turned[0][tap]);
        for (int i = 0; i < STRIP; i++, to.first += p->width)
            w->vectors->spread_filter(turned[i][0], TS_MOST_BLOCK_COLUMNS, count, to);
        return;
    }
    /* The image sees the taps in reverse. */
    for (int64_t i = source; i < source + STRIP; i++, to.first += p->width) {
        int64_t last_tap = ((i + 1) * w->layers - layer) * 9 - 1;
        w->vectors->spread_filter(p->taps + last_tap * w->result_channels + channels.begin,
                                  -w->result_channels, count, to);
    }
}

static ts_span panel_of(const product *p, ts_span round, int64_t index)
{
    int64_t begin = round.begin + index * p->width;
    return (ts_span){ begin, ts_min(begin + p->width, round.end) };
}

static void spread_windows(const product *p, ts_span quads, float *windows)
{
    const ts_winograd *w = p->w;
    ts_quad quad = ts_quad_at(w, quads.begin);
    ts_planes to = { windows, p->window_plane };
    for (int64_t i = quads.begin; i < quads.end; i++, ts_quad_advance(w, &quad))
        for (int64_t layer = 0; layer < w->layers; layer++, to.first += w->source_channels) {
            float *pixels[TS_PLANES];
            ts_quad_window(w, &quad, layer, (ts_winograd_pixels){ p->source, p->zeros }, pixels);
            w->vectors->spread_window(pixels, w->source_channels, to);
        }
}

static void gather_quads(const product *p, ts_span quads, ts_span channels, float *sums)
{
    const ts_winograd *w = p->w;
    ts_winograd_pixels result = { p->result + channels.begin, sums + TS_PLANES * p->sum_plane };
    ts_quad quad = ts_quad_at(w, quads.begin);
    ts_planes from = { sums, p->sum_plane };
    for (int64_t i = quads.begin; i < quads.end; i++, from.first += p->width) {
        float *pixels[4];
        ts_quad_pixels(w, &quad, result, pixels);
        w->vectors->gather_quad(from, p->bias ? p->bias + channels.begin : NULL,
                                ts_span_size(channels), pixels);
        ts_quad_advance(w, &quad);
    }
}

static void run_batch(const product *p, ts_span quads, ts_span round, float *windows)
{
    float *sums = windows + TS_PLANES * p->window_plane;
    spread_windows(p, quads, windows);
    int64_t panels = ts_ceil_div(ts_span_size(round), p->width);
    for (int64_t panel = 0; panel < panels; panel++) {
        ts_span channels = panel_of(p, round, panel);
        for (int64_t plane = 0; plane < TS_PLANES; plane++) {
            int64_t index = panel * TS_PLANES + plane;
            p->w->vectors->multiply_block(&(ts_conv_block){
                .rows = ts_span_size(quads),
                .columns = ts_span_size(channels),
                .depth = p->depth,
                .left = windows + plane * p->window_plane,
                .left_row_step = p->depth,
                .left_depth_step = 1,
                .right = p->filter + index * p->filter_plane,
                .right_step = p->width,
                .sums = sums + plane * p->sum_plane,
                .sum_step = p->width,
                .next = p->filter + (index + 1) % (panels * TS_PLANES) * p->filter_plane,
                .next_floats = p->depth * p->width,
            });
        }
        gather_quads(p, quads, channels, sums);
    }
}

/* Threads take batches as they come free. No sum depends on who has taken it. */
static void run_part(const product *p, int64_t part, ts_span round, _Atomic int64_t *next)
{
    for (int64_t first; (first = atomic_fetch_add(next, p->batch)) < p->w->quads;)
        run_batch(p, (ts_span){ first, ts_min(first + p->batch, p->w->quads) }, round,
                  p->scratch + part * thread_floats(p));
}

void ts_winograd_data_run(const ts_winograd *w, ts_conv_product which, const ts_conv_memory *memory,
                          int threads)
{
    product p = lay_out(w, threads);
    p.to_map = which == TS_CONV_MAP;
    p.source = p.to_map ? memory->image : memory->map;
    p.result = p.to_map ? memory->map : memory->image;
    p.taps = memory->filter;
    p.bias = memory->bias;
    p.filter = memory->workspace;
    p.zeros = memset(p.filter + filter_floats(&p), 0, (size_t)w->source_channels * sizeof(float));
    p.scratch = p.zeros + w->source_channels;

    _Atomic int64_t next;
#pragma omp parallel if (p.threads > 1)
    for (int64_t first = 0; first < w->result_channels; first += p.round) {
        ts_span round = { first, ts_min(first + p.round, w->result_channels) };
        int64_t panels = ts_ceil_div(ts_span_size(round), p.width);
#pragma omp single nowait
        next = 0;
#pragma omp for schedule(static) collapse(2)
        for (int64_t panel = 0; panel < panels; panel++)
            for (int64_t row = 0; row < p.depth; row += STRIP)
                spread_strip(&p, panel_of(&p, round, panel), row,
                             p.filter + panel * TS_PLANES * p.filter_plane);
#pragma omp for schedule(static)
        for (int64_t part = 0; part < p.threads; part++)
            run_part(&p, part, round, &next);
    }
}
