/* The forward pass is one broadcast, and each gradient another, on every device. */
#include "core/integer.h"
#include "ops/binary/binary.h"
#include "ops/broadcast/broadcast.h"

static ts_view input_view(const ts_tile_call *call, int input)
{
    const ts_tile *tile = &call->tile;
    return ts_broadcast_view(call->inputs[input], tile->dtype, &tile->inputs[input], &tile->output);
}

static ts_broadcast forward_job(const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    return (ts_broadcast){
        .how = tile->node->op == &ts_add_op ? TS_COMBINE_ADD : TS_COMBINE_MULTIPLY,
        .result = ts_tile_view(call->output, tile->dtype, &tile->output),
        .first = input_view(call, 0),
        .second = input_view(call, 1),
    };
}

static ts_broadcast gradient_job(const ts_tile_call *call, int input)
{
    const ts_tile *tile = &call->tile;
    ts_dtype dtype = ts_operand_dtype(tile->node, TS_INPUT(input), true, tile->dtype);
    ts_broadcast job = {
        .how = TS_COMBINE_SCALE,
        .scale = 1,
        .result = ts_broadcast_view(call->input_gradients[input], dtype, &tile->inputs[input],
                                    &tile->output),
        .first = ts_tile_view(call->output_gradient, tile->dtype, &tile->output),
    };
    if (tile->node->op == &ts_multiply_op) {
        job.how = TS_COMBINE_MULTIPLY;
        job.second = input_view(call, 1 - input);
    }
    return job;
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    *bytes = 0;
    for (int input = 0; input < 2; input++)
        if (tile->gradients & TS_INPUT(input)) {
            ts_broadcast job = gradient_job(&(ts_tile_call){ .tile = *tile }, input);
            *bytes = ts_max(*bytes, ts_broadcast_workspace(device, &job));
        }
    return TS_OK;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    if (!call->tile.gradients) {
        ts_broadcast job = forward_job(call);
        return ts_broadcast_run(stream, &job, NULL);
    }
    for (int input = 0; input < 2; input++)
        if (call->tile.gradients & TS_INPUT(input)) {
            ts_broadcast job = gradient_job(call, input);
            /* A sum's gradient that takes the place of the output's is there already. */
            if (call->input_gradients[input] != call->output_gradient)
                TS_TRY(ts_broadcast_run(stream, &job, call->workspace));
        }
    return TS_OK;
}

const ts_kernels ts_binary_kernels = { .workspace = workspace, .run = run };
