/* The passes that make up a tile's work, on any device. */
#include "ops/pixel/grid.h"
#include "ops/pool/pool.h"

static ts_pool_axis axis_of(const ts_tile *tile, int place)
{
    int axis = ts_pixel_axis(tile->output.rank, place);
    if (axis < 0)
        return (ts_pool_axis){ .input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1 };
    ts_pool_axis_settings a = ts_pool_parameters(tile->node)->axes[axis - 2];
    ts_span input = tile->inputs[0].span[axis];
    ts_span output = tile->output.span[axis];
    /* A tile that stops short of the input's end has no window that reaches the padding there. */
    return (ts_pool_axis){
        .input = (uint32_t)ts_span_size(input),
        .output = (uint32_t)ts_span_size(output),
        .kernel = (uint32_t)a.kernel,
        .stride = (uint32_t)a.stride,
        .dilation = (uint32_t)a.dilation,
        .before = (uint32_t)(input.begin - (output.begin * a.stride - a.padding_before)),
        .after = (uint32_t)a.padding_after,
    };
}

static ts_status run_pass(ts_stream *stream, const ts_tile_call *call, ts_pool_pass pass)
{
    static ts_pool_run_fn *const runs[] = TS_BY_DEVICE(ts_pool_, _run);
    const ts_tile *tile = &call->tile;
    bool backward = pass == TS_POOL_MAXIMUM_BACKWARD || pass == TS_POOL_AVERAGE_BACKWARD;
    ts_pool_args args = {
        .from = backward ? call->output_gradient : call->inputs[0],
        .to = backward ? call->input_gradients[0] : call->output,
        .winners = call->workspace,
        .dtype = (int32_t)tile->dtype,
        .exclude_padding = ts_pool_parameters(tile->node)->exclude_padding != 0,
        .input = ts_pixel_grid_of(&tile->inputs[0]),
        .output = ts_pixel_grid_of(&tile->output),
        .z = axis_of(tile, 0),
        .y = axis_of(tile, 1),
        .x = axis_of(tile, 2),
    };
    return runs[stream->device->kind](stream, pass, backward ? &args.input : &args.output, &args);
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    (void)device;
    bool finds_winners = tile->gradients && ts_pool_has_winners(tile->node);
    *bytes = finds_winners ? ts_box_volume(&tile->output) * (int64_t)sizeof(uint32_t) : 0;
    return TS_OK;
}

/* The maximum of one tap is also its average. */
static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_node *node = call->tile.node;
    if (!call->tile.gradients)
        return run_pass(stream, call,
                        node->op == &ts_max_pool_op ? TS_POOL_MAXIMUM : TS_POOL_AVERAGE);
    if (!ts_pool_has_winners(node))
        return run_pass(stream, call, TS_POOL_AVERAGE_BACKWARD);
    TS_TRY(run_pass(stream, call, TS_POOL_WINNERS));
    return run_pass(stream, call, TS_POOL_MAXIMUM_BACKWARD);
}

const ts_kernels ts_pool_kernels = { .workspace = workspace, .run = run };
