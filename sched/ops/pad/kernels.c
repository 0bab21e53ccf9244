/* Padding as the device's strided copies, wherever no gradients have to be added up. */
#include "core/integer.h"
#include "ops/arrange/move.h"
#include "ops/pad/pad.h"

/* The output tile in the input's coordinates. */
static ts_box positions_of(const ts_tile *tile)
{
    ts_box box = tile->output;
    for (int axis = 0; axis < box.rank; axis++)
        box.span[axis] = ts_pad_positions(tile->node, axis, box.span[axis]);
    return box;
}

/* For an input tile that lies inside `positions`. */
static ts_status surround_with_zeros(ts_stream *stream, const ts_tile_call *call,
                                     const ts_box *positions)
{
    const ts_tile *tile = &call->tile;
    ts_view input = ts_move_input(call, 0);
    ts_view output = ts_move_output(call);
    ts_box borders[2 * TS_MAX_RANK];
    int count = tile->gradients ? 0 : ts_box_subtract(positions, &tile->inputs[0], borders);
    for (int i = 0; i < count; i++) {
        ts_view border = ts_view_crop(&output, positions, &borders[i]);
        TS_TRY(ts_move_zeros(stream, &border));
    }
    ts_view inside = ts_view_crop(&output, positions, &tile->inputs[0]);
    return ts_move(stream, tile, &input, &inside);
}

static void advance(ts_view *view, int axis, int64_t steps)
{
    view->data =
        (char *)view->data + steps * view->strides[axis] * (int64_t)ts_dtype_size(view->dtype);
}

/* Cuts this axis and those after it at the input's edges. Each piece of padding reads the input
 * backward, or stands still on it. */
static ts_status repeat(ts_stream *stream, const ts_tile *tile, int axis, const ts_view *input,
                        const ts_view *output)
{
    if (axis == tile->output.rank)
        return ts_move(stream, tile, input, output);

    ts_span span = ts_pad_positions(tile->node, axis, tile->output.span[axis]);
    int64_t cuts[] = { span.begin, ts_clamp(0, span.begin, span.end),
                       ts_clamp(tile->node->inputs[0].size[axis], span.begin, span.end), span.end };
    int64_t outside = ts_pad_parameters(tile->node)->mode == TS_PAD_REFLECT ? -1 : 0;
    for (int piece = 0; piece < 3; piece++) {
        if (cuts[piece] == cuts[piece + 1])
            continue;
        ts_view from = *input;
        ts_view to = *output;
        advance(&to, axis, cuts[piece] - span.begin);
        advance(&from, axis,
                ts_pad_source(tile->node, axis, cuts[piece]) - tile->inputs[0].span[axis].begin);
        from.strides[axis] *= piece == 1 ? 1 : outside;
        from.shape.size[axis] = to.shape.size[axis] = cuts[piece + 1] - cuts[piece];
        TS_TRY(repeat(stream, tile, axis + 1, &from, &to));
    }
    return TS_OK;
}

static ts_pad_fold_args fold_of(const ts_tile_call *call, const ts_box *positions)
{
    const ts_tile *tile = &call->tile;
    ts_pad_fold_args args = { .input_gradient = call->input_gradients[0],
                              .output_gradient = call->output_gradient,
                              .dtype = tile->dtype,
                              .reflects = ts_pad_parameters(tile->node)->mode == TS_PAD_REFLECT,
                              .grid = { 1, 1, 1, 1, 1 } };
    uint32_t output_stride = 1;
    for (int depth = (int)positions->rank - 1; depth >= 0; depth--) {
        int axis = ts_layout_axis(TS_CHANNELS_LAST, positions->rank, depth);
        ts_span input = tile->inputs[0].span[axis];
        ts_span output = positions->span[axis];
        uint32_t size = (uint32_t)ts_span_size(input);
        if (input.begin == output.begin && input.end == output.end && (!args.rank || size == 1)) {
            args.grid.channels *= size;
            continue;
        }
        args.axes[args.rank++] = (ts_pad_fold_axis){
            .first = -input.begin,
            .last = tile->node->inputs[0].size[axis] - 1 - input.begin,
            .begin = output.begin - input.begin,
            .end = output.end - input.begin,
            .size = size,
            .output_stride = output_stride,
        };
        args.grid.width *= size;
        output_stride *= (uint32_t)ts_span_size(output);
    }
    return args;
}

static ts_status fold(ts_stream *stream, const ts_tile_call *call, const ts_box *positions)
{
    static ts_pad_fold_fn *const folds[] = TS_BY_DEVICE(ts_pad_, _fold);
    ts_pad_fold_args args = fold_of(call, positions);
    return folds[stream->device->kind](stream, &args);
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    ts_box positions = positions_of(tile);
    if (ts_pad_parameters(tile->node)->mode == TS_PAD_ZERO ||
        ts_box_equal(&positions, &tile->inputs[0]))
        return surround_with_zeros(stream, call, &positions);
    if (tile->gradients)
        return fold(stream, call, &positions);
    ts_view input = ts_move_input(call, 0);
    ts_view output = ts_move_output(call);
    return repeat(stream, tile, 0, &input, &output);
}

const ts_kernels ts_pad_kernels = { .run = run };
