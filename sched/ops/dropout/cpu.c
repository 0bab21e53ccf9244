#include <string.h>

#include "ops/broadcast/blocks.h"
#include "ops/dropout/dropout.h"
#include "ops/dropout/mask.h"
#include "ops/isa_variants.h"

typedef struct work {
    ts_dropout_args args;
    ts_blocks blocks;
    uint64_t ahead[TS_BLOCK_ELEMENTS]; /* how far each state of a block is past its first */
} work;

TS_INLINED void drop(const work *w, int64_t index)
{
    ts_walk_block block = ts_blocks_at(&w->blocks, index);
    const float *values = (const float *)w->args.values + block.offset[TS_WALK_FIRST];
    float *result = (float *)w->args.result + block.offset[TS_WALK_RESULT];
    uint64_t state = w->args.state + (uint64_t)block.offset[TS_WALK_SECOND] * TS_MASK_STEP;
    int64_t threshold = w->args.threshold;
    int64_t count = block.rows * block.columns;
    float scale = w->args.scale;

    /* The zeros are made with a bit mask, since a branch on a random number is always a guess. */
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float scaled = values[i] * scale;
        uint32_t bits;
        memcpy(&bits, &scaled, sizeof bits);
        bits &= -(uint32_t)(ts_mask_draw(state + w->ahead[i]) >= threshold);
        memcpy(&result[i], &bits, sizeof bits);
    }
}
TS_ISA_VARIANTS(drop, (const work *w, int64_t index), (w, index));

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    work w = { .args = ts_dropout_args_of(call) };
    const ts_walk *walk = &w.args.walk;
    w.blocks = ts_blocks_of(walk);
    ts_walk_block largest = ts_blocks_at(&w.blocks, 0);
    for (int64_t row = 0; row < largest.rows; row++)
        for (int64_t column = 0; column < largest.columns; column++)
            w.ahead[row * largest.columns + column] =
                TS_MASK_STEP * (uint64_t)(row * walk->axes[1].stride[TS_WALK_SECOND] +
                                          column * walk->axes[0].stride[TS_WALK_SECOND]);

    ts_isa isa = ts_cpu_isa();
#pragma omp parallel for schedule(static) if (walk->count >= TS_BLOCKS_PARALLEL_FROM)
    for (int64_t index = 0; index < w.blocks.count; index++)
        drop_variants[isa](&w, index);
    return TS_OK;
}

const ts_kernels ts_dropout_cpu_kernels = { .run = run };
