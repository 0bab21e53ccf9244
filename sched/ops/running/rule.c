#include "ops/rules.h"
#include "ops/running/running.h"

enum {
    MOMENTS,
    CURRENT
};

static const ts_running_settings *settings_of(const ts_node *node)
{
    return (const ts_running_settings *)node->parameters;
}

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[CURRENT];
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    if (input == CURRENT)
        return *output;
    ts_box box = ts_box_whole(&node->inputs[MOMENTS]);
    box.span[1] = (ts_span){ 2 * output->span[0].begin, 2 * output->span[0].end };
    return box;
}

static double flops(const ts_tile *tile)
{
    return 10 * (double)ts_box_volume(&tile->output);
}

static const char *label(const ts_node *node)
{
    return settings_of(node)->is_variance ? "running_variance" : "running_mean";
}

ts_running_args ts_running_args_of(const ts_tile_call *call)
{
    return (ts_running_args){
        .settings = *settings_of(call->tile.node),
        .channels = ts_box_volume(&call->tile.output),
        .moments = call->inputs[MOMENTS],
        .current = call->inputs[CURRENT],
        .next = call->output,
    };
}

const ts_op ts_running_op = {
    .name = "running",
    .weights = TS_INPUT(MOMENTS) | TS_INPUT(CURRENT),
    .constants = TS_INPUT(MOMENTS) | TS_INPUT(CURRENT),
    .float32 = TS_INPUT(CURRENT) | TS_OUTPUT,
    .float64 = TS_INPUT(MOMENTS),
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .label = label,
    .kernels = TS_BY_DEVICE(ts_running_, _kernels),
};
