/* The arguments of the kernels in cuda.cu. */
#ifndef TS_OPS_BROADCAST_CUDA_ARGS_H
#define TS_OPS_BROADCAST_CUDA_ARGS_H

#include "ops/broadcast/combine.h"
#include "ops/broadcast/walk_args.h"

/* The most threads in a block. */
#define TS_FOLD_THREADS 256

typedef struct ts_broadcast_operands {
    void *result;
    const void *first, *second;
    int32_t result_dtype, dtype;
    int32_t how;
    float scale; /* one unless it is TS_COMBINE_SCALE */
} ts_broadcast_operands;

typedef struct ts_map_args {
    ts_broadcast_operands operands;
    ts_walk walk;
    int64_t packed; /* the leading elements that go a pack of results at a time */
} ts_map_args;

/* A thread reads runs of `length` elements along the tile's fastest axis, which is the first of
 * one of the walks; that walk counts in runs. A block has `height` threads for each of `width`
 * places of `kept`. The terms are dealt to `slices`, which write results `slice_stride` apart. */
typedef struct ts_fold_args {
    ts_broadcast_operands operands;
    ts_walk kept, summed;
    int64_t length, runs_are_summed;
    int64_t result_stride, second_stride; /* inside a run */
    int64_t width, height;
    int64_t slices, slice_stride;
} ts_fold_args;

#endif
