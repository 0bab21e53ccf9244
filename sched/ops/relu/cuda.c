#include "device/cuda/launch.h"
#include "ops/relu/cuda_args.h"
#include "ops/relu/relu.h"

TS_GPU_FATBIN(ts_fatbin_ops_relu_cuda);
static const ts_gpu_kernel gate_kernel = { ts_fatbin_ops_relu_cuda, "ts_relu_gate" };

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    bool backward = call->tile.gradients != 0;
    ts_relu_gate_args args = {
        .result = backward ? call->input_gradients[0] : call->output,
        .values = backward ? call->output_gradient : call->inputs[0],
        .gate = backward ? call->output : call->inputs[0],
        .dtype = call->tile.dtype,
        .count = ts_box_volume(&call->tile.output),
    };
    return ts_gpu_launch_packs(stream, &gate_kernel, call->tile.dtype, args.count, &args);
}

const ts_kernels ts_relu_cuda_kernels = { .run = run };
