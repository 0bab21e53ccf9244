/* The elements of a tile, in the order of its memory, with their places in up to three operands.
 * CUDA kernels take this as an argument. */
#ifndef TS_OPS_BROADCAST_WALK_ARGS_H
#define TS_OPS_BROADCAST_WALK_ARGS_H

#include <tilespill/tensor.h>

enum {
    TS_WALK_RESULT,
    TS_WALK_FIRST,
    TS_WALK_SECOND,
    TS_WALK_OPERANDS
};

typedef struct ts_walk_axis {
    int64_t size;
    int64_t stride[TS_WALK_OPERANDS];
} ts_walk_axis;

/* The first axis is the fastest. Those past the rank have a size of one, and strides of zero. */
typedef struct ts_walk {
    int64_t rank, count;
    ts_walk_axis axes[TS_MAX_RANK];
} ts_walk;

#endif
