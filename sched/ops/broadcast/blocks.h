/* A walk cut into blocks that stay in the CPU's nearest cache. A block is as many rows of the first
 * axis as fit, or a part of one, so loops are long even where there are three channels. */
#ifndef TS_OPS_BROADCAST_BLOCKS_H
#define TS_OPS_BROADCAST_BLOCKS_H

#include "ops/broadcast/walk.h"

#define TS_BLOCK_ELEMENTS 1024

/* A smaller walk is not worth waking the other threads for. */
#define TS_BLOCKS_PARALLEL_FROM (1 << 15)

typedef struct ts_walk_block {
    int64_t columns, rows; /* along the first two axes */
    int64_t offset[TS_WALK_OPERANDS];
} ts_walk_block;

/* Blocks are numbered with the summed axes fastest, so each run of `terms` has the same results. */
typedef struct ts_blocks {
    const ts_walk *walk;
    int64_t count, terms;
    int64_t step[TS_MAX_RANK], steps[TS_MAX_RANK]; /* along each axis */
    int order[TS_MAX_RANK];
} ts_blocks;

ts_blocks ts_blocks_of(const ts_walk *walk);

/* No block has more columns or rows than the first. */
ts_walk_block ts_blocks_at(const ts_blocks *blocks, int64_t index);

/* One operand's elements for a block, in a row. Zero `rows` before the first use. */
typedef struct ts_block_reader {
    int64_t offset, columns, rows; /* what `copy` holds */
    float copy[TS_BLOCK_ELEMENTS];
} ts_block_reader;

/* The answer lasts until the reader's next use, which must be for the same operand. */
const float *ts_block_read(ts_block_reader *reader, const ts_walk *walk, const ts_walk_block *block,
                           int operand, const float *data);

#endif
