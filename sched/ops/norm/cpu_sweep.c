#include "ops/norm/cpu_sweep.h"

#include <string.h>

#include "core/integer.h"
#include "ops/isa_variants.h"
#include "ops/norm/lanes.h"

enum {
    BAND = 1024, /* channels: a page of each row, with coefficients and sums that stay cached */
    SHORT_LINE = 128, /* rows are joined into lines of up to this many elements */
    RUN = 64,         /* lines that are added up in float32 */
    MOST_PIECES = 64,
    SMALLEST_PIECE = 1 << 13,
    PARALLEL_FROM = 1 << 15,
};

/* Some rows of a band of one slab's channels, taken as lines of one or more rows. */
typedef struct piece {
    int64_t offset; /* of its first element */
    int64_t lines, stride;
    int64_t width; /* of a line: a multiple of `channels` */
    int64_t lane, channels;
    ts_norm_sums *sums; /* one for each channel, or NULL */
} piece;

/* One of the coefficients, for each element of a line. */
TS_INLINED void spread(const piece *p, const float *coefficients, float *line)
{
    for (int64_t at = 0; at < p->width; at += p->channels)
        memcpy(line + at, coefficients + p->lane, (size_t)p->channels * sizeof *line);
}

TS_INLINED void map(const ts_norm_job *job, const piece *p)
{
    _Alignas(64) float centre[BAND], scale[BAND], shift[BAND];
    spread(p, job->centre, centre);
    spread(p, job->scale, scale);
    spread(p, job->shift, shift);
    int64_t width = p->width;
    for (int64_t line = 0; line < p->lines; line++) {
        const float *values = (const float *)job->values + p->offset + line * p->stride;
        float *result = (float *)job->result + p->offset + line * p->stride;
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            result[i] = (values[i] - centre[i]) * scale[i] + shift[i];
    }
}

/* The next two take at most RUN lines. */
TS_INLINED void measure_run(const ts_norm_job *job, const piece *p)
{
    _Alignas(64) float distances[BAND], squares[BAND];
    int64_t width = p->width;
    memset(distances, 0, (size_t)width * sizeof(float));
    memset(squares, 0, (size_t)width * sizeof(float));
    const float *pivots = (const float *)job->values + p->offset;
    for (int64_t line = 1; line < p->lines; line++) {
        const float *values = pivots + line * p->stride;
#pragma omp simd
        for (int64_t i = 0; i < width; i++) {
            float distance = values[i] - pivots[i];
            distances[i] += distance;
            squares[i] += distance * distance;
        }
    }

    ts_norm_sums *sums = p->sums;
    double count = (double)p->lines;
    for (int64_t at = 0; at < width; at += p->channels) {
#pragma omp simd
        for (int64_t c = 0; c < p->channels; c++)
            ts_norm_add_moments(&sums[c], pivots[at + c], count, distances[at + c],
                                squares[at + c]);
    }
}

TS_INLINED void gradients_run(const ts_norm_job *job, const piece *p)
{
    _Alignas(64) float centre[BAND], gain[BAND], gradients[BAND], products[BAND];
    int64_t width = p->width;
    spread(p, job->centre, centre);
    spread(p, job->gain, gain);
    memset(gradients, 0, (size_t)width * sizeof(float));
    memset(products, 0, (size_t)width * sizeof(float));
    for (int64_t line = 0; line < p->lines; line++) {
        int64_t offset = p->offset + line * p->stride;
        const float *values = (const float *)job->values + offset;
        const float *gradient = (const float *)job->gradient + offset;
#pragma omp simd
        for (int64_t i = 0; i < width; i++) {
            gradients[i] += gradient[i];
            products[i] += gradient[i] * (values[i] - centre[i]);
        }
        if (!job->result)
            continue;
        float *result = (float *)job->result + offset;
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            result[i] = gradient[i] * gain[i];
    }

    ts_norm_sums *sums = p->sums;
    const float *scale = job->scale + p->lane;
    const float *shift = job->shift + p->lane;
    for (int64_t at = 0; at < width; at += p->channels) {
#pragma omp simd
        for (int64_t c = 0; c < p->channels; c++)
            ts_norm_add_gradients(&sums[c], scale[c], shift[c], gradients[at + c],
                                  products[at + c]);
    }
}

TS_INLINED void sweep_lines(const ts_norm_job *job, const piece *p)
{
    if (!p->sums) {
        map(job, p);
        return;
    }
    for (int64_t line = 0; line < p->lines; line += RUN) {
        piece run = *p;
        run.offset += line * p->stride;
        run.lines = ts_min(RUN, p->lines - line);
        if (job->task == TS_NORM_MEASURE)
            measure_run(job, &run);
        else
            gradients_run(job, &run);
    }
}
TS_ISA_VARIANTS(sweep_lines, (const ts_norm_job *job, const piece *p), (job, p));

/* Rows of a few channels would leave vectors part empty, so they are joined, as long as enough
 * lines remain to pay for spreading the coefficients. */
static void sweep_rows(const ts_norm_job *job, piece rows)
{
    ts_isa isa = ts_cpu_isa();
    int64_t joined = 1;
    while (2 * joined * rows.stride <= SHORT_LINE && 16 * joined <= rows.lines)
        joined *= 2;
    piece lines = rows;
    lines.lines /= joined;
    lines.stride *= joined;
    lines.width *= joined;
    sweep_lines_variants[isa](job, &lines);

    rows.offset += lines.lines * lines.stride;
    rows.lines %= joined;
    if (rows.lines)
        sweep_lines_variants[isa](job, &rows);
}

static int64_t bands_of(const ts_norm_layout *layout)
{
    return ts_ceil_div(layout->channels, BAND);
}

int64_t ts_norm_cpu_slices(const ts_norm_layout *layout)
{
    int64_t fewest_rows = ts_max(RUN, SMALLEST_PIECE / layout->channels);
    return ts_clamp(layout->rows / fewest_rows, 1,
                    ts_ceil_div(MOST_PIECES, layout->slabs * bands_of(layout)));
}

static void sweep_piece(const ts_norm_job *job, int64_t slab, int64_t slice, int64_t band)
{
    const ts_norm_layout *layout = &job->layout;
    int64_t first_row = layout->rows * slice / job->slices;
    int64_t channel = band * BAND;
    piece p = {
        .offset = (slab * layout->rows + first_row) * layout->channels + channel,
        .lines = layout->rows * (slice + 1) / job->slices - first_row,
        .stride = layout->channels,
        .lane = slab * layout->channels + channel,
    };
    p.width = p.channels = ts_min(BAND, layout->channels - channel);
    if (job->partials) {
        p.sums = job->partials + slice * ts_norm_lanes(job) + p.lane;
        memset(p.sums, 0, (size_t)p.channels * sizeof *p.sums);
    }
    sweep_rows(job, p);
}

static void merge_slices(const ts_norm_job *job, int64_t first, int64_t count)
{
    int64_t lanes = ts_norm_lanes(job);
    ts_norm_sums *sums = job->partials + first;
    for (int64_t slice = 1; slice < job->slices; slice++) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            sums[i].first += sums[slice * lanes + i].first;
            sums[i].second += sums[slice * lanes + i].second;
        }
    }
}

void ts_norm_cpu_sweep(const ts_norm_job *job)
{
    int64_t slabs = job->layout.slabs;
    int64_t lanes = ts_norm_lanes(job);
    int64_t bands = bands_of(&job->layout);
#pragma omp parallel if (lanes * job->layout.rows >= PARALLEL_FROM)
    {
#pragma omp for schedule(static) collapse(3) nowait
        for (int64_t slab = 0; slab < slabs; slab++)
            for (int64_t slice = 0; slice < job->slices; slice++)
                for (int64_t band = 0; band < bands; band++)
                    sweep_piece(job, slab, slice, band);

        if (job->partials && job->slices > 1) {
#pragma omp barrier
#pragma omp for schedule(static) nowait
            for (int64_t lane = 0; lane < lanes; lane += SHORT_LINE)
                merge_slices(job, lane, ts_min(SHORT_LINE, lanes - lane));
        }
    }
}
