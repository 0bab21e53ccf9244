/* The arguments of ReLU's CUDA kernel. */
#ifndef TS_OPS_RELU_CUDA_ARGS_H
#define TS_OPS_RELU_CUDA_ARGS_H

#include <stdint.h>

/* Both passes: result = gate <= 0 ? 0 : values. */
typedef struct ts_relu_gate_args {
    void *result;
    const void *values, *gate;
    int64_t dtype, count;
} ts_relu_gate_args;

#endif
