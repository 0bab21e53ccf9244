#include "ops/arrange/move.h"

ts_view ts_move_input(const ts_tile_call *call, int input)
{
    void *data = call->tile.gradients ? call->input_gradients[input] : call->inputs[input];
    return ts_tile_view(data, call->tile.dtype, &call->tile.inputs[input]);
}

ts_view ts_move_output(const ts_tile_call *call)
{
    void *data = call->tile.gradients ? call->output_gradient : call->output;
    return ts_tile_view(data, call->tile.dtype, &call->tile.output);
}

ts_status ts_move(ts_stream *stream, const ts_tile *tile, const ts_view *input,
                  const ts_view *output)
{
    ts_copy copy = { .mode = TS_COPY_SET,
                     .to = tile->gradients ? *input : *output,
                     .from = tile->gradients ? *output : *input };
    return stream->device->ops->copy(stream, &copy);
}

ts_status ts_move_zeros(ts_stream *stream, const ts_view *to)
{
    return stream->device->ops->copy(stream, &(ts_copy){ .mode = TS_COPY_ZERO, .to = *to });
}

ts_status ts_move_clear_gaps(ts_stream *stream, const ts_tile *tile, const ts_view *input)
{
    if (!tile->gradients || ts_box_volume(&tile->inputs[0]) == ts_box_volume(&tile->output))
        return TS_OK;
    return ts_move_zeros(stream, input);
}

double ts_move_flops(const ts_tile *tile)
{
    return 2 * (double)ts_box_volume(&tile->output);
}
