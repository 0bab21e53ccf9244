/* The passes over a tile that is one problem, for any operation with a convolution's operands: an
 * input, a weight and an optional bias. */
#ifndef TS_OPS_CONV_KERNELS_H
#define TS_OPS_CONV_KERNELS_H

#include "ops/conv/problem.h"

typedef struct ts_conv_work {
    ts_conv_problem problem;
    bool transposed; /* the tile's input is the map, and its output the image */
} ts_conv_work;

/* For a tile of ts_conv_op. */
ts_conv_work ts_conv_work_of(const ts_tile *tile);

unsigned ts_conv_backward_reads(const ts_node *node, unsigned gradients);
double ts_conv_work_flops(const ts_tile *tile, const ts_conv_work *work);
ts_status ts_conv_work_workspace(ts_device *device, const ts_tile *tile, const ts_conv_work *work,
                                 int64_t *bytes);
ts_status ts_conv_work_run(ts_stream *stream, const ts_tile_call *call, const ts_conv_work *work);

#endif
