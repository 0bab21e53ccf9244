/* The arguments of the dropout kernels of every device. */
#ifndef TS_OPS_DROPOUT_ARGS_H
#define TS_OPS_DROPOUT_ARGS_H

#include "ops/broadcast/walk_args.h"

/* Both passes: result = the draw < threshold ? 0 : values * scale. The walk's first operand is the
 * values, and its second the row-major position in the whole tensor. */
typedef struct ts_dropout_args {
    void *result;
    const void *values;
    int64_t dtype;
    ts_walk walk;
    int64_t packed; /* for CUDA: the leading elements that go a pack at a time */
    uint64_t state; /* of the tile's first element */
    int64_t threshold;
    float scale;
} ts_dropout_args;

#endif
