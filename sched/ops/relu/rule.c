#include "ops/relu/relu.h"

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)node, (void)input;
    return *output;
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node, (void)gradients;
    return TS_OUTPUT;
}

static double flops(const ts_tile *tile)
{
    return (double)ts_box_volume(&tile->output);
}

const ts_op ts_relu_op = {
    .name = "relu",
    .infer = infer,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = { [TS_DEVICE_CPU] = &ts_relu_cpu_kernels,
                 [TS_DEVICE_CUDA] = TS_IF_CUDA(&ts_relu_cuda_kernels) },
};
