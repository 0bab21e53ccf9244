/* The sum is the total of a matrix with one column. */
#include "device/cuda/reduce.h"
#include "ops/sum/sum.h"

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    (void)device;
    *bytes = tile->gradients ? 0 : ts_gpu_sum_rows_workspace(ts_box_volume(&tile->inputs[0]), 1);
    return TS_OK;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    if (call->tile.gradients)
        return ts_sum_backward(stream, call);
    return ts_gpu_sum_rows(stream, call->tile.dtype, call->inputs[0],
                           ts_box_volume(&call->tile.inputs[0]), 1, call->output, call->workspace);
}

const ts_kernels ts_sum_cuda_kernels = { .workspace = workspace, .run = run };
