/* Putting rows in another order, and reducing runs of them. */
#include <string.h>

#include "ops/rules.h"
#include "ops/sparse/rule.h"

enum {
    FEATURES,
    ROWS
};

static double flops(const ts_tile *tile)
{
    return (double)ts_box_volume(&tile->output);
}

static ts_status infer_take(ts_node *node)
{
    node->output = node->inputs[FEATURES];
    ts_node_set_type(node, TS_INPUT(ROWS), TS_INT64);
    return TS_OK;
}

static ts_box take_needs(const ts_node *node, int input, const ts_box *output)
{
    return input == ROWS ? ts_rows_of_input(node, input, output->span[0]) : *output;
}

static const int64_t *take_order(const ts_node *node)
{
    ts_take_settings settings;
    memcpy(&settings, node->parameters, sizeof settings);
    return settings.forth;
}

static ts_node take_back(const ts_node *node)
{
    ts_node back = *node;
    back.parameters[0] = node->parameters[1];
    back.parameters[1] = node->parameters[0];
    return back;
}

static ts_status run_take(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    if (!call->listed[FEATURES].is_whole)
        return stream->device->ops->copy(
            stream, &(ts_copy){ TS_COPY_SET, ts_tile_view(call->output, tile->dtype, &tile->output),
                                ts_tile_view(call->inputs[FEATURES], tile->dtype, &tile->output) });
    ts_take_job job = { .source = call->listed[FEATURES].matrix,
                        .rows = call->inputs[ROWS],
                        .target = call->output,
                        .targets = ts_span_size(tile->output.span[0]),
                        .columns = ts_span_size(tile->output.span[1]),
                        .dtype = tile->dtype };
    return ts_sparse_kernels_of(stream->device)->take(stream, &job);
}

static const ts_segment_settings *segment_of(const ts_node *node)
{
    return (const ts_segment_settings *)node->parameters;
}

static ts_status infer_segment(ts_node *node)
{
    node->output = node->inputs[FEATURES];
    node->output.size[0] = segment_of(node)->starts.blocks;
    ts_node_set_type(node, TS_INPUT(ROWS), TS_INT64);
    return TS_OK;
}

static ts_box segment_needs(const ts_node *node, int input, const ts_box *output)
{
    if (input == ROWS)
        return ts_rows_of_input(node, input, ts_starts_entries(output->span[0]));
    ts_box box = *output;
    box.span[0] = ts_starts_items(&segment_of(node)->starts, output->span[0]);
    return box;
}

static ts_status run_segment(ts_stream *stream, const ts_tile_call *call)
{
    ts_segment_job job = { .source = call->inputs[FEATURES],
                           .starts = call->inputs[ROWS],
                           .target = call->output,
                           .targets = ts_span_size(call->tile.output.span[0]),
                           .columns = ts_span_size(call->tile.output.span[1]),
                           .takes_first = segment_of(call->tile.node)->takes_first };
    return ts_sparse_kernels_of(stream->device)->segment(stream, &job);
}

/* These kernels have no workspace, so tiles of every size are the same problem. */
static uint64_t signature(const ts_tile *tile)
{
    (void)tile;
    return 1;
}

static const ts_kernels take_kernels = { .run = run_take };
static const ts_kernels segment_kernels = { .run = run_segment };

const ts_op ts_take_op = {
    .name = "take",
    .constants = TS_INPUT(ROWS),
    .streams = true,
    .listed = TS_INPUT(FEATURES),
    .infer = infer_take,
    .needs = take_needs,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .signature = signature,
    .adjoint = take_back,
    .order = take_order,
    .kernels = TS_ON_ANY_DEVICE(take_kernels),
};

const ts_op ts_segment_op = {
    .name = "segment",
    .constants = ~0U,
    .has_addresses = true,
    .streams = true,
    .infer = infer_segment,
    .needs = segment_needs,
    .flops = flops,
    .signature = signature,
    .kernels = TS_ON_ANY_DEVICE(segment_kernels),
};
