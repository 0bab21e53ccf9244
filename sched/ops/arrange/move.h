/* What the arranging operations share. */
#ifndef TS_OPS_ARRANGE_MOVE_H
#define TS_OPS_ARRANGE_MOVE_H

#include "ops/op.h"

/* An operand's tile: its values in the forward pass, and its gradient in the backward pass. */
ts_view ts_move_input(const ts_tile_call *call, int input);
ts_view ts_move_output(const ts_tile_call *call);

/* Copies between views of one shape, in the direction of the pass. */
ts_status ts_move(ts_stream *stream, const ts_tile *tile, const ts_view *input,
                  const ts_view *output);

ts_status ts_move_zeros(ts_stream *stream, const ts_view *to);

/* In the backward pass, clears `input`, the whole tile of input 0, if the output's gradient is too
 * small to fill it. */
ts_status ts_move_clear_gaps(ts_stream *stream, const ts_tile *tile, const ts_view *input);

/* For a ts_op. */
double ts_move_flops(const ts_tile *tile);

#endif
