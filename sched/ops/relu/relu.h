/* max(x, 0), which passes NaN on. Its backward kernel reads the output, and gives zero wherever
 * that is zero. */
#ifndef TS_OPS_RELU_RELU_H
#define TS_OPS_RELU_RELU_H

#include "ops/op.h"

extern const ts_op ts_relu_op;
extern const ts_kernels ts_relu_cpu_kernels;
extern const ts_kernels ts_relu_cuda_kernels;

#endif
