#include "ops/broadcast/broadcast.h"

#include "ops/op.h"

static const ts_broadcast_kernels *const kernels[TS_DEVICE_KINDS] =
    TS_BY_DEVICE(ts_broadcast_, _kernels);

ts_view ts_broadcast_view(void *data, ts_dtype dtype, const ts_box *box, const ts_box *whole)
{
    ts_view view = ts_tile_view(data, dtype, box);
    for (int axis = 0; axis < box->rank; axis++)
        if (view.shape.size[axis] == 1)
            view.strides[axis] = 0;
    view.shape = ts_box_shape(whole);
    return view;
}

static bool is_map(const ts_broadcast *job, const ts_walk *walk)
{
    int64_t dense = 1;
    for (int i = 0; i < walk->rank; i++) {
        if (walk->axes[i].stride[TS_WALK_RESULT] != dense)
            return false;
        dense *= walk->axes[i].size;
    }
    return job->first.dtype == job->result.dtype || job->first.dtype == TS_FLOAT32;
}

int64_t ts_broadcast_workspace(const ts_device *device, const ts_broadcast *job)
{
    ts_walk walk = ts_walk_of(&job->result, &job->first, &job->second);
    return is_map(job, &walk) ? 0 : kernels[device->kind]->fold_workspace(job, &walk);
}

ts_status ts_broadcast_run(ts_stream *stream, const ts_broadcast *job, void *workspace)
{
    const ts_broadcast_kernels *own = kernels[stream->device->kind];
    ts_walk walk = ts_walk_of(&job->result, &job->first, &job->second);
    return is_map(job, &walk) ? own->map(stream, job, &walk)
                              : own->fold(stream, job, &walk, workspace);
}
