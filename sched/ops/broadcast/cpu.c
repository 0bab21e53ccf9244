/* Maps and folds on the CPU, a block at a time. Folds add up in double precision. */
#include <string.h>

#include "core/integer.h"
#include "ops/broadcast/blocks.h"
#include "ops/broadcast/broadcast.h"
#include "ops/isa_variants.h"

enum {
    BLOCKS_A_TASK = 16,
    /* A fold with fewer sets of results cuts its sums into parts. The number is fixed, so that the
     * order of a sum does not follow the number of threads. */
    ENOUGH_TASKS = 64,
    BLOCKS_A_PART = 32,
};

typedef struct work {
    const ts_broadcast *job;
    ts_blocks blocks;
    int64_t results, parts;
    double *partials; /* [parts][results], if there are several parts */
} work;

/* The operands of one block. */
typedef struct operands {
    ts_walk_block block;
    const float *first, *second;
    ts_block_reader readers[2];
} operands;

static void start_reading(operands *in)
{
    in->second = NULL;
    in->readers[0].rows = in->readers[1].rows = 0;
}

/* Returns the number of elements. */
static int64_t read_block(const work *w, int64_t index, operands *in)
{
    const ts_walk *walk = w->blocks.walk;
    in->block = ts_blocks_at(&w->blocks, index);
    in->first = ts_block_read(&in->readers[0], walk, &in->block, TS_WALK_FIRST, w->job->first.data);
    if (w->job->how != TS_COMBINE_SCALE)
        in->second =
            ts_block_read(&in->readers[1], walk, &in->block, TS_WALK_SECOND, w->job->second.data);
    return in->block.rows * in->block.columns;
}

TS_INLINED void combine(const ts_broadcast *job, const float *first, const float *second,
                        int64_t count, float *result)
{
    if (!second) {
        float scale = (float)job->scale;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            result[i] = first[i] * scale;
        return;
    }
    if (job->how == TS_COMBINE_ADD) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            result[i] = first[i] + second[i];
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        result[i] = first[i] * second[i];
}

TS_INLINED void map_task(const work *w, int64_t begin)
{
    operands in;
    start_reading(&in);
    for (int64_t index = begin; index < ts_min(begin + BLOCKS_A_TASK, w->blocks.count); index++) {
        int64_t count = read_block(w, index, &in);
        combine(w->job, in.first, in.second, count,
                (float *)w->job->result.data + in.block.offset[TS_WALK_RESULT]);
    }
}
TS_ISA_VARIANTS(map_task, (const work *w, int64_t begin), (w, begin));

static ts_status map(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk)
{
    (void)stream;
    work w = { .job = job, .blocks = ts_blocks_of(walk) };
    ts_isa isa = ts_cpu_isa();
#pragma omp parallel for schedule(static) if (walk->count >= TS_BLOCKS_PARALLEL_FROM)
    for (int64_t begin = 0; begin < w.blocks.count; begin += BLOCKS_A_TASK)
        map_task_variants[isa](&w, begin);
    return TS_OK;
}

TS_INLINED void accumulate(const float *first, const float *second, int64_t count, double *sums)
{
    if (second) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] += first[i] * second[i];
    } else {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] += first[i];
    }
}

/* Adds `count` rows of `width` into the first, by halves so that the loop is a long one. */
TS_INLINED void add_rows(double *sums, int64_t count, int64_t width)
{
    for (; count > 1; count -= count / 2) {
        const double *rest = sums + (count - count / 2) * width;
#pragma omp simd
        for (int64_t i = 0; i < count / 2 * width; i++)
            sums[i] += rest[i];
    }
}

TS_INLINED double total_of(const double *sums, int64_t count)
{
    enum {
        LANES = 8
    };
    double total = 0;
    int64_t i = 0;
    if (count >= LANES) {
        double lanes[LANES] = { 0 };
        for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += sums[i + lane];
        total = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
    }
    for (; i < count; i++)
        total += sums[i];
    return total;
}

static double scale_of(const ts_broadcast *job)
{
    return job->how == TS_COMBINE_SCALE ? job->scale : 1;
}

/* Reduces a block of sums along those of its own two axes that are summed, and stores them. */
TS_INLINED void finish(const work *w, const ts_walk_block *block, int64_t part, double *sums)
{
    int64_t across = w->blocks.walk->axes[0].stride[TS_WALK_RESULT];
    int64_t down = w->blocks.walk->axes[1].stride[TS_WALK_RESULT];
    double scale = scale_of(w->job);
    if (down == 0)
        add_rows(sums, block->rows, block->columns);

    for (int64_t row = 0; row < (down ? block->rows : 1); row++, sums += block->columns)
        for (int64_t column = 0; column < (across ? block->columns : 1); column++) {
            double sum = across ? sums[column] : total_of(sums, block->columns);
            int64_t at = block->offset[TS_WALK_RESULT] + row * down + column * across;
            if (w->parts > 1)
                w->partials[part * w->results + at] = sum;
            else
                ((float *)w->job->result.data)[at] = (float)(sum * scale);
        }
}

TS_INLINED void fold_task(const work *w, int64_t task)
{
    int64_t terms = w->blocks.terms;
    int64_t first = task / w->parts * terms;
    int64_t part = task % w->parts;
    ts_walk_block largest = ts_blocks_at(&w->blocks, first);
    _Alignas(64) double sums[TS_BLOCK_ELEMENTS];
    memset(sums, 0, (size_t)(largest.rows * largest.columns) * sizeof *sums);

    operands in;
    start_reading(&in);
    for (int64_t term = terms * part / w->parts; term < terms * (part + 1) / w->parts; term++) {
        int64_t count = read_block(w, first + term, &in);
        accumulate(in.first, in.second, count, sums);
    }
    finish(w, &largest, part, sums);
}
TS_ISA_VARIANTS(fold_task, (const work *w, int64_t task), (w, task));

static work fold_work(const ts_broadcast *job, const ts_walk *walk)
{
    ts_walk kept;
    ts_walk summed;
    ts_walk_split(walk, &kept, &summed);
    ts_blocks blocks = ts_blocks_of(walk);
    int64_t wanted = ts_ceil_div(ENOUGH_TASKS, blocks.count / blocks.terms);
    return (work){ job, blocks, kept.count, ts_clamp(blocks.terms / BLOCKS_A_PART, 1, wanted),
                   NULL };
}

static int64_t fold_workspace(const ts_broadcast *job, const ts_walk *walk)
{
    work w = fold_work(job, walk);
    return w.parts > 1 ? w.parts * w.results * (int64_t)sizeof *w.partials : 0;
}

static void merge_parts(const work *w)
{
    add_rows(w->partials, w->parts, w->results);
    for (int64_t i = 0; i < w->results; i++)
        ((float *)w->job->result.data)[i] = (float)(w->partials[i] * scale_of(w->job));
}

static ts_status fold(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk,
                      void *workspace)
{
    (void)stream;
    work w = fold_work(job, walk);
    w.partials = workspace;
    int64_t tasks = w.blocks.count / w.blocks.terms * w.parts;
    ts_isa isa = ts_cpu_isa();
#pragma omp parallel for schedule(static) if (tasks > 1 && walk->count >= TS_BLOCKS_PARALLEL_FROM)
    for (int64_t task = 0; task < tasks; task++)
        fold_task_variants[isa](&w, task);
    if (w.parts > 1)
        merge_parts(&w);
    return TS_OK;
}

const ts_broadcast_kernels ts_broadcast_cpu_kernels = { map, fold_workspace, fold };
