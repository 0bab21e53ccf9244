/* Each pass is one broadcast, on every device. */
#include "ops/broadcast/broadcast.h"
#include "ops/sum/sum.h"

/* The output's tile in the shape of the input's. With axes dropped, another may have become the
 * fastest. */
static ts_view output_view(const ts_tile *tile, void *data)
{
    ts_view own = ts_tile_view(data, TS_FLOAT32, &tile->output);
    ts_view view = { .data = data, .dtype = TS_FLOAT32, .shape = ts_box_shape(&tile->inputs[0]) };
    for (int axis = 0, kept = 0; axis < view.shape.rank; axis++)
        if (!ts_sum_covers(tile->node, axis))
            view.strides[axis] = own.strides[own.shape.rank == view.shape.rank ? axis : kept++];
    return view;
}

static ts_broadcast job_of(const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    int64_t divisor = ts_sum_parameters(tile->node)->divisor;
    ts_broadcast job = { .how = TS_COMBINE_SCALE, .scale = divisor ? 1 / (double)divisor : 1 };
    if (tile->gradients) {
        job.result = ts_tile_view(call->input_gradients[0], tile->dtype, &tile->inputs[0]);
        job.first = output_view(tile, call->output_gradient);
    } else {
        job.result = output_view(tile, call->output);
        job.first = ts_tile_view(call->inputs[0], tile->dtype, &tile->inputs[0]);
    }
    return job;
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    ts_broadcast job = job_of(&(ts_tile_call){ .tile = *tile });
    *bytes = ts_broadcast_workspace(device, &job);
    return TS_OK;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_broadcast job = job_of(call);
    return ts_broadcast_run(stream, &job, call->workspace);
}

const ts_kernels ts_sum_kernels = { .workspace = workspace, .run = run };
