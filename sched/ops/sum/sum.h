/* The sum of all elements, as a tensor of rank zero. Its backward kernel copies the output's
 * gradient to every element of the input's. */
#ifndef TS_OPS_SUM_SUM_H
#define TS_OPS_SUM_SUM_H

#include "ops/op.h"

extern const ts_op ts_sum_op;
extern const ts_kernels ts_sum_cpu_kernels;
extern const ts_kernels ts_sum_cuda_kernels;

/* The backward kernel of every device. */
ts_status ts_sum_backward(ts_stream *stream, const ts_tile_call *call);

#endif
