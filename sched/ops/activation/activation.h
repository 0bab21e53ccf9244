/* A function of each element of one input. All of them pass NaN on. */
#ifndef TS_OPS_ACTIVATION_ACTIVATION_H
#define TS_OPS_ACTIVATION_ACTIVATION_H

#include "ops/activation/args.h"
#include "ops/activation/kinds.h"
#include "ops/op.h"

extern const ts_op ts_activation_op;
extern const ts_kernels ts_activation_cpu_kernels;
extern const ts_kernels ts_activation_cuda_kernels;

/* A node's parameters. Those that its kind does not use are zero. */
typedef struct __attribute__((may_alias)) ts_activation_settings {
    int64_t kind;
    double slope;     /* of a scaling, or of a leaky ReLU below zero */
    double low, high; /* of a clamp or a hardtanh */
} ts_activation_settings;

ts_activation_args ts_activation_args_of(const ts_tile_call *call);

#endif
