/* A batch normalisation's next running mean, or its next running variance. The inputs are the
 * batch's moments (ops/norm/norm.h) and the vector as it stands. Nothing gets a gradient. */
#ifndef TS_OPS_RUNNING_RUNNING_H
#define TS_OPS_RUNNING_RUNNING_H

#include "ops/op.h"
#include "ops/running/blend.h"

/* Its parameters are a ts_running_settings. */
extern const ts_op ts_running_op;
extern const ts_kernels ts_running_cpu_kernels;
extern const ts_kernels ts_running_cuda_kernels;

ts_running_args ts_running_args_of(const ts_tile_call *call);

#endif
