#include "ops/sum/sum.h"

static ts_status infer(ts_node *node)
{
    node->output = (ts_shape){ .rank = 0 };
    return TS_OK;
}

static ts_box gives(const ts_node *node, const ts_box *input)
{
    (void)input;
    return ts_box_whole(&node->output);
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node, (void)gradients;
    return 0;
}

static double flops(const ts_tile *tile)
{
    return (double)ts_box_volume(&tile->inputs[0]);
}

ts_status ts_sum_backward(ts_stream *stream, const ts_tile_call *call)
{
    ts_view to = ts_tile_view(call->input_gradients[0], call->tile.dtype, &call->tile.inputs[0]);
    ts_view from = { .data = call->output_gradient, .dtype = TS_FLOAT32, .shape = to.shape };
    return stream->device->ops->copy(stream, &(ts_copy){ TS_COPY_SET, to, from });
}

const ts_op ts_sum_op = {
    .name = "sum",
    .infer = infer,
    .gives = gives,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = { [TS_DEVICE_CPU] = &ts_sum_cpu_kernels,
                 [TS_DEVICE_CUDA] = TS_IF_CUDA(&ts_sum_cuda_kernels) },
};
