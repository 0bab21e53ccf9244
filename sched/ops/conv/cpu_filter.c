/* The filter product as a matrix product. Its rows are map channels, its columns are the taps and
 * image channels under a window, and the sum runs over the places of the map. Both sides are packed
 * a block of places at a time into panels that fit the registers. */
#include "ops/conv/cpu_filter.h"

#include <string.h>

#include "core/integer.h"
#include "ops/conv/cpu_vectors.h"

enum {
    PANEL_BYTES = 18 * 1024, /* a panel of columns stays in the first-level cache */
    BLOCK_ROWS = 256,        /* and a block of rows in the second */
    PARALLEL_FROM = 1 << 18, /* multiplications */
};

/* A run is columns that lie side by side in the image: one tap's channels, or a whole row of the
 * kernel. Each run is padded to whole vectors, whose spare lanes are computed and thrown away. */
typedef struct layout {
    const ts_conv_problem *problem;
    const ts_conv_vectors *vectors;
    int64_t run_floats, run_vectors, runs_per_kernel_row, runs;
    int64_t row_panels, column_panels; /* in a group */
    int64_t panel_floats;              /* of sums */
    int64_t places, depth;             /* in all, and in a block */
    int64_t parts;                     /* threads that split the places, each with its own sums */
    int64_t slices;                    /* threads that split the column panels of all groups */
    int64_t sum_floats, row_floats, column_floats;
} layout;

static layout lay_out(const ts_conv_problem *p, int threads)
{
    layout l = { .problem = p, .vectors = ts_conv_vectors_best() };
    int64_t width = l.vectors->lanes * TS_PANEL_VECTORS;
    bool whole_rows = p->groups == 1 && p->dilation[2] == 1;
    l.run_floats = p->image_channels * (whole_rows ? p->kernel[2] : 1);
    l.run_vectors = ts_ceil_div(l.run_floats, l.vectors->lanes);
    l.runs_per_kernel_row = whole_rows ? 1 : p->kernel[2];
    l.runs = p->kernel[0] * p->kernel[1] * l.runs_per_kernel_row;
    l.row_panels = ts_ceil_div(p->map_channels, l.vectors->panel_rows);
    l.column_panels = ts_ceil_div(l.runs * l.run_vectors, TS_PANEL_VECTORS);
    l.panel_floats = l.vectors->panel_rows * width;
    l.sum_floats = p->groups * l.column_panels * l.row_panels * l.panel_floats;

    l.places = p->batch * p->map[0] * p->map[1] * p->map[2];
    l.depth = ts_min(l.places, PANEL_BYTES / (int64_t)sizeof(float) / width);
    l.row_floats =
        ts_round_up(l.depth * ts_min(l.row_panels * l.vectors->panel_rows, BLOCK_ROWS), 16);
    l.column_floats = ts_round_up(l.depth * width, 16);

    /* Splitting the places packs nothing twice, but costs a copy of the sums for each thread. */
    if (ts_saturating_mul(l.places, l.sum_floats) < PARALLEL_FROM)
        threads = 1;
    int64_t data_floats = l.places * p->groups * (p->map_channels + p->image_channels);
    l.parts = ts_clamp(data_floats / 4 / l.sum_floats, 1, threads);
    while (threads % l.parts)
        l.parts--;
    l.slices = ts_min(threads / l.parts, p->groups * l.column_panels);
    return l;
}

static bool is_depthwise(const ts_conv_problem *p)
{
    return p->image_channels == 1 && p->map_channels == 1 && p->groups > 1;
}

static bool takes(const ts_conv_problem *problem, ts_conv_product product)
{
    (void)problem;
    return product == TS_CONV_FILTER;
}

static int64_t workspace(const ts_conv_problem *problem, ts_conv_product product, int threads)
{
    (void)product;
    if (is_depthwise(problem))
        return ts_conv_depthwise_filter_workspace(problem, threads);
    layout l = lay_out(problem, threads);
    return l.parts * (l.sum_floats + l.slices * (l.row_floats + l.column_floats)) *
           (int64_t)sizeof(float);
}

/* `count` panels from `first`, for the places in `block`. */
static void pack_rows(const layout *l, const float *map, int64_t group, ts_span block,
                      int64_t first, int64_t count, float *to)
{
    enum {
        STRETCH = 8 /* places at a time, which a cache set can hold however wide the map is */
    };
    const ts_conv_problem *p = l->problem;
    int64_t rows = l->vectors->panel_rows;
    int64_t step = p->groups * p->map_channels;
    int64_t depth = ts_span_size(block);
    for (int64_t i = 0; i < depth; i += STRETCH) {
        int64_t places = ts_min(STRETCH, depth - i);
        for (int64_t panel = 0; panel < count; panel++) {
            int64_t channel = (first + panel) * rows;
            const float *from = map + (block.begin + i) * step + group * p->map_channels + channel;
            float *target = to + (panel * depth + i) * rows;
            if (channel + rows <= p->map_channels) {
                l->vectors->pack_rows(from, step, places, target);
                continue;
            }
            for (int64_t j = 0; j < places * rows; j++)
                target[j] =
                    channel + j % rows < p->map_channels ? from[j / rows * step + j % rows] : 0;
        }
    }
}

/* One vector of a panel's columns, for the places in `block`. */
static void pack_vector(const layout *l, const float *image, int64_t group, ts_span block,
                        int64_t vector, float *to)
{
    const ts_conv_problem *p = l->problem;
    int64_t lanes = l->vectors->lanes;
    int64_t width = lanes * TS_PANEL_VECTORS;
    int64_t run = ts_min(vector / l->run_vectors, l->runs - 1); /* the last panel's spare vectors */
    int64_t pixel = p->groups * p->image_channels;
    int64_t row_floats = p->image[2] * pixel;
    int64_t step = p->stride[2] * pixel;
    int64_t offset = (run % l->runs_per_kernel_row * p->dilation[2] - p->pad_before[2]) * pixel +
                     group * p->image_channels + vector % l->run_vectors * lanes;
    ts_span inside = { ts_ceil_div(-offset, step),
                       ts_floor_div(row_floats - lanes - offset, step) + 1 };

    int64_t map_row = block.begin / p->map[2];
    int64_t x = block.begin % p->map[2];
    for (int64_t left = ts_span_size(block); left > 0; map_row++, x = 0) {
        const float *row = ts_conv_image_row(p, image, map_row, run / l->runs_per_kernel_row);
        int64_t end = ts_min(p->map[2], x + left);
        left -= end - x;
        while (x < end) {
            int64_t count = 1;
            int64_t at = offset + x * step;
            if (row && x >= inside.begin && x < inside.end) {
                count = ts_min(inside.end, end) - x;
                l->vectors->pack_columns(row + at, step, count, to);
            } else {
                for (int64_t lane = 0; lane < lanes; lane++, at++)
                    to[lane] = row && at >= 0 && at < row_floats ? row[at] : 0;
            }
            x += count;
            to += count * width;
        }
    }
}

/* Adds one block of places to some of one group's column panels. */
static void add_block(const layout *l, const ts_conv_memory *memory, int64_t group, ts_span panels,
                      ts_span block, float *sums, float *rows)
{
    const ts_conv_vectors *vectors = l->vectors;
    float *columns = rows + l->row_floats;
    int64_t depth = ts_span_size(block);
    int64_t most = BLOCK_ROWS / vectors->panel_rows;
    for (int64_t first = 0; first < l->row_panels; first += most) {
        int64_t count = ts_min(most, l->row_panels - first);
        pack_rows(l, memory->map, group, block, first, count, rows);
        for (int64_t panel = panels.begin; panel < panels.end; panel++) {
            for (int64_t v = 0; v < TS_PANEL_VECTORS; v++)
                pack_vector(l, memory->image, group, block, panel * TS_PANEL_VECTORS + v,
                            columns + v * vectors->lanes);
            int64_t index = (group * l->column_panels + panel) * l->row_panels + first;
            for (int64_t i = 0; i < count; i++)
                vectors->multiply_panel(depth, rows + i * depth * vectors->panel_rows, columns,
                                        sums + (index + i) * l->panel_floats);
        }
    }
}

static void run_job(const layout *l, const ts_conv_memory *memory, int64_t job)
{
    int64_t part = job / l->slices;
    int64_t slice = job % l->slices;
    float *sums = (float *)memory->workspace + part * l->sum_floats;
    float *packs = (float *)memory->workspace + l->parts * l->sum_floats +
                   job * (l->row_floats + l->column_floats);

    int64_t all = l->problem->groups * l->column_panels;
    ts_span mine = { all * slice / l->slices, all * (slice + 1) / l->slices };
    int64_t column_sums = l->row_panels * l->panel_floats;
    memset(sums + mine.begin * column_sums, 0,
           (size_t)(ts_span_size(mine) * column_sums) * sizeof *sums);

    int64_t end = l->places * (part + 1) / l->parts;
    for (int64_t place = l->places * part / l->parts; place < end; place += l->depth) {
        ts_span block = { place, ts_min(place + l->depth, end) };
        for (int64_t group = mine.begin / l->column_panels; group * l->column_panels < mine.end;
             group++) {
            int64_t base = group * l->column_panels;
            ts_span panels = { ts_max(mine.begin - base, 0),
                               ts_min(mine.end - base, l->column_panels) };
            add_block(l, memory, group, panels, block, sums, packs);
        }
    }
}

/* Adds up the parts for one map channel, and drops the spare lanes. */
static void unpack_channel(const layout *l, const float *sums, int64_t channel, float *filter)
{
    const ts_conv_problem *p = l->problem;
    int64_t lanes = l->vectors->lanes;
    int64_t row = channel % p->map_channels;
    sums += (channel / p->map_channels * l->column_panels * l->row_panels +
             row / l->vectors->panel_rows) *
                l->panel_floats +
            row % l->vectors->panel_rows * lanes * TS_PANEL_VECTORS;
    float *to = filter + channel * l->runs * l->run_floats;

    for (int64_t run = 0, vector = 0; run < l->runs; run++)
        for (int64_t done = 0; done < l->run_floats; done += lanes, vector++) {
            const float *from = sums + vector / TS_PANEL_VECTORS * l->row_panels * l->panel_floats +
                                vector % TS_PANEL_VECTORS * lanes;
            int64_t count = ts_min(lanes, l->run_floats - done);
            memcpy(to, from, (size_t)count * sizeof *to);
            for (int64_t part = 1; part < l->parts; part++)
                for (int64_t lane = 0; lane < count; lane++)
                    to[lane] += from[part * l->sum_floats + lane];
            to += count;
        }
}

static void compute(const ts_conv_problem *problem, ts_conv_product product,
                    const ts_conv_memory *memory, int threads)
{
    (void)product;
    if (is_depthwise(problem)) {
        ts_conv_depthwise_filter_run(problem, memory, threads);
        return;
    }
    layout l = lay_out(problem, threads);
    int64_t jobs = l.parts * l.slices;
#pragma omp parallel if (jobs > 1)
    {
#pragma omp for schedule(static)
        for (int64_t job = 0; job < jobs; job++)
            run_job(&l, memory, job);
#pragma omp for schedule(static)
        for (int64_t channel = 0; channel < problem->groups * problem->map_channels; channel++)
            unpack_channel(&l, memory->workspace, channel, memory->filter);
    }
}

const ts_conv_cpu_method ts_conv_cpu_filter = { takes, workspace, compute };
