/* The products that cuDNN does not take. */
#ifndef TS_OPS_CONV_CUDA_DIRECT_H
#define TS_OPS_CONV_CUDA_DIRECT_H

#include "ops/conv/problem.h"

/* Takes any problem, needs no workspace, and adds no bias. */
ts_status ts_conv_cuda_direct(ts_stream *stream, const ts_conv_problem *problem,
                              ts_conv_product product, const ts_conv_memory *memory);

#endif
