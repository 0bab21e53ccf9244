#include "ops/broadcast/blocks.h"

#include <string.h>

#include "core/integer.h"

ts_blocks ts_blocks_of(const ts_walk *walk)
{
    ts_blocks blocks = { .walk = walk, .count = 1, .terms = 1 };
    int64_t room = TS_BLOCK_ELEMENTS;
    for (int i = 0; i < TS_MAX_RANK; i++) {
        blocks.step[i] = i < 2 ? ts_min(walk->axes[i].size, room) : 1;
        blocks.steps[i] = ts_ceil_div(walk->axes[i].size, blocks.step[i]);
        blocks.count *= blocks.steps[i];
        room /= blocks.step[i];
    }

    int placed = 0;
    for (int i = 0; i < walk->rank; i++)
        if (walk->axes[i].stride[TS_WALK_RESULT] == 0) {
            blocks.order[placed++] = i;
            blocks.terms *= blocks.steps[i];
        }
    for (int i = 0; i < walk->rank; i++)
        if (walk->axes[i].stride[TS_WALK_RESULT] != 0)
            blocks.order[placed++] = i;
    return blocks;
}

ts_walk_block ts_blocks_at(const ts_blocks *blocks, int64_t index)
{
    const ts_walk *walk = blocks->walk;
    ts_walk_block block = { .columns = 1, .rows = 1 };
    uint32_t rest = (uint32_t)index; /* a tile is small enough for the faster division */
    for (int place = 0; place < walk->rank; place++) {
        int i = blocks->order[place];
        int64_t begin = rest % (uint32_t)blocks->steps[i] * blocks->step[i];
        rest /= (uint32_t)blocks->steps[i];
        for (int operand = 0; operand < TS_WALK_OPERANDS; operand++)
            block.offset[operand] += begin * walk->axes[i].stride[operand];
        if (i < 2)
            *(i ? &block.rows : &block.columns) =
                ts_min(blocks->step[i], walk->axes[i].size - begin);
    }
    return block;
}

static void gather(const float *from, int64_t stride, int64_t count, float *to)
{
    if (stride == 1) {
        memcpy(to, from, (size_t)count * sizeof *to);
    } else if (stride == 0) {
        float value = *from;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            to[i] = value;
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * stride];
    }
}

const float *ts_block_read(ts_block_reader *reader, const ts_walk *walk, const ts_walk_block *block,
                           int operand, const float *data)
{
    int64_t offset = block->offset[operand];
    int64_t across = walk->axes[0].stride[operand];
    int64_t down = walk->axes[1].stride[operand];
    if (across == 1 && (block->rows == 1 || down == block->columns))
        return data + offset;

    /* A value for each channel makes the same block again and again. */
    if (block->rows <= reader->rows && offset == reader->offset &&
        block->columns == reader->columns)
        return reader->copy;

    for (int64_t row = 0; row < block->rows; row++)
        gather(data + offset + row * down, across, block->columns,
               reader->copy + row * block->columns);
    reader->offset = offset;
    reader->columns = block->columns;
    reader->rows = block->rows;
    return reader->copy;
}
