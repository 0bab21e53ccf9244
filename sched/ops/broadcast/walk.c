#include "ops/broadcast/walk.h"

ts_walk ts_walk_start(void)
{
    ts_walk walk = { .count = 1 };
    for (int i = 0; i < TS_MAX_RANK; i++)
        walk.axes[i].size = 1;
    return walk;
}

static bool runs_into(const ts_walk_axis *faster, const ts_walk_axis *slower)
{
    for (int i = 0; i < TS_WALK_OPERANDS; i++)
        if (slower->stride[i] != faster->stride[i] * faster->size)
            return false;
    return true;
}

void ts_walk_append(ts_walk *walk, ts_walk_axis axis)
{
    if (axis.size == 1)
        return;
    walk->count *= axis.size;
    if (walk->rank > 0 && runs_into(&walk->axes[walk->rank - 1], &axis))
        walk->axes[walk->rank - 1].size *= axis.size;
    else
        walk->axes[walk->rank++] = axis;
}

ts_walk ts_walk_of(const ts_view *result, const ts_view *first, const ts_view *second)
{
    ts_walk walk = ts_walk_start();
    for (int depth = (int)result->shape.rank - 1; depth >= 0; depth--) {
        int i = ts_layout_axis(TS_CHANNELS_LAST, result->shape.rank, depth);
        ts_walk_axis axis = { result->shape.size[i],
                              { result->strides[i], first->strides[i], second->strides[i] } };
        ts_walk_append(&walk, axis);
    }
    return walk;
}

void ts_walk_split(const ts_walk *walk, ts_walk *kept, ts_walk *summed)
{
    *kept = *summed = ts_walk_start();
    for (int i = 0; i < walk->rank; i++)
        ts_walk_append(walk->axes[i].stride[TS_WALK_RESULT] ? kept : summed, walk->axes[i]);
}

int64_t ts_walk_in_runs(const ts_walk *walk, int64_t length)
{
    int64_t rest = walk->axes[0].size % length;
    return rest == 0 || walk->rank == 1 ? walk->count - rest : 0;
}
