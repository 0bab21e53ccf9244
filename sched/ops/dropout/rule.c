#include "ops/broadcast/walk.h"
#include "ops/dropout/dropout.h"
#include "ops/dropout/mask.h"
#include "ops/rules.h"

static double flops(const ts_tile *tile)
{
    return 40 * (double)ts_box_volume(&tile->output);
}

/* Mixed twice, so that neighbouring seeds and layers start far apart in the sequence. */
static uint64_t first_state(const ts_tile_call *call, const ts_dropout_settings *settings)
{
    uint64_t seed = call->dropout_seeds ? call->dropout_seeds[settings->index] : call->seed;
    int64_t layer = call->dropout_seeds ? 0 : settings->layer;
    return ts_mask_mix(ts_mask_mix(seed + TS_MASK_STEP) + (uint64_t)layer * TS_MASK_STEP);
}

ts_dropout_args ts_dropout_args_of(const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    const ts_dropout_settings *settings = (const ts_dropout_settings *)tile->node->parameters;
    ts_view dense = ts_tile_view(NULL, tile->dtype, &tile->output);
    ts_view positions = ts_view_dense(NULL, tile->dtype, &tile->node->output, TS_CHANNELS_FIRST);
    int64_t origin = 0;
    for (int axis = 0; axis < tile->output.rank; axis++)
        origin += tile->output.span[axis].begin * positions.strides[axis];

    return (ts_dropout_args){
        .result = tile->gradients ? call->input_gradients[0] : call->output,
        .values = tile->gradients ? call->output_gradient : call->inputs[0],
        .dtype = tile->dtype,
        .walk = ts_walk_of(&dense, &dense, &positions),
        .state = first_state(call, settings) + (uint64_t)origin * TS_MASK_STEP,
        .threshold = (int64_t)(settings->probability * (double)((int64_t)1 << TS_MASK_BITS)),
        .scale = settings->probability < 1 ? (float)(1 / (1 - settings->probability)) : 0,
    };
}

const ts_op ts_dropout_op = {
    .name = "dropout",
    .infer = ts_infer_same_shape,
    .needs = ts_needs_same_box,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_BY_DEVICE(ts_dropout_, _kernels),
};
