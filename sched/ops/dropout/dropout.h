/* Dropout in training. The backward pass draws the mask again, and so saves nothing. */
#ifndef TS_OPS_DROPOUT_DROPOUT_H
#define TS_OPS_DROPOUT_DROPOUT_H

#include "ops/dropout/args.h"
#include "ops/op.h"

extern const ts_op ts_dropout_op;
extern const ts_kernels ts_dropout_cpu_kernels;
extern const ts_kernels ts_dropout_cuda_kernels;

/* A node's parameters. */
typedef struct __attribute__((may_alias)) ts_dropout_settings {
    double probability;
    int64_t layer; /* tells its mask from the others of the same seed */
    int64_t index; /* among the graph's dropout layers, for a seed of its own */
} ts_dropout_settings;

ts_dropout_args ts_dropout_args_of(const ts_tile_call *call);

#endif
