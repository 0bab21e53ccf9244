/* Showing a tile to the caller's callbacks, on any kind of device. */
#include "ops/custom/custom.h"

typedef struct operand {
    ts_tensor tensor;
    int64_t origin[TS_MAX_RANK];
} operand;

/* What the views of a ts_custom_tile point to. */
typedef struct operands {
    const ts_device *device;
    const ts_tile *tile;
    int count;
    operand at[2 * TS_MAX_INPUTS + 1];
} operands;

ts_tensor ts_custom_tensor(void *data, ts_dtype dtype, const ts_box *box)
{
    ts_view view = ts_tile_view(data, dtype, box);
    return ts_view_tensor(&view);
}

static ts_custom_view show(operands *all, unsigned which, bool gradient, const ts_box *box,
                           void *data)
{
    operand *next = &all->at[all->count++];
    ts_dtype dtype = ts_operand_dtype(all->tile->node, which, gradient, all->tile->dtype);
    next->tensor = ts_custom_tensor(data, dtype, box);
    if (ts_device_is_gpu(all->device)) {
        next->tensor.memory = all->device->memory;
        next->tensor.ordinal = all->device->ordinal;
    }
    for (int axis = 0; axis < box->rank; axis++)
        next->origin[axis] = box->span[axis].begin;
    return (ts_custom_view){ &next->tensor, next->origin };
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    operands all = { .device = stream->device, .tile = tile };
    ts_custom_tile shown = { .struct_size = sizeof shown, .seed = call->seed };
    TS_TRY(stream->device->ops->native(stream, &shown.stream));
    for (int i = 0; i < tile->node->input_count; i++) {
        shown.inputs[i] = show(&all, TS_INPUT(i), false, &tile->inputs[i], call->inputs[i]);
        if (tile->gradients & TS_INPUT(i))
            shown.input_gradients[i] =
                show(&all, TS_INPUT(i), true, &tile->inputs[i], call->input_gradients[i]);
    }
    if (tile->gradients)
        shown.output_gradient = show(&all, TS_OUTPUT, true, &tile->output, call->output_gradient);
    else
        shown.output = show(&all, TS_OUTPUT, false, &tile->output, call->output);

    const ts_custom_callbacks *theirs = &ts_custom_node_of(tile->node)->callbacks;
    int result = (tile->gradients ? theirs->backward : theirs->forward)(theirs->user, &shown);
    if (result != 0)
        return ts_fail(TS_ERR_CALLBACK, "the %s callback of \"%s\" returned %d",
                       tile->gradients ? "backward" : "forward", theirs->name, result);
    return TS_OK;
}

const ts_kernels ts_custom_kernels = { .run = run };
