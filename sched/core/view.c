#include "core/view.h"

#include <stdlib.h>

#include "core/integer.h"

static const struct {
    const char *name;
    uint64_t size;
} dtypes[] = {
    [TS_FLOAT32] = { "float32", 4 },   [TS_FLOAT16] = { "float16", 2 },
    [TS_BFLOAT16] = { "bfloat16", 2 }, [TS_FLOAT64] = { "float64", 8 },
    [TS_INT8] = { "int8", 1 },         [TS_UINT8] = { "uint8", 1 },
    [TS_INT16] = { "int16", 2 },       [TS_UINT16] = { "uint16", 2 },
    [TS_INT32] = { "int32", 4 },       [TS_UINT32] = { "uint32", 4 },
    [TS_INT64] = { "int64", 8 },       [TS_UINT64] = { "uint64", 8 },
};

uint64_t ts_dtype_size(ts_dtype dtype)
{
    return (unsigned)dtype < (unsigned)TS_COUNT(dtypes) ? dtypes[dtype].size : 0;
}

const char *ts_dtype_name(ts_dtype dtype)
{
    return ts_dtype_size(dtype) ? dtypes[dtype].name : "unknown";
}

bool ts_dtype_is_result(ts_dtype dtype)
{
    return dtype == TS_FLOAT32 || dtype == TS_FLOAT16 || dtype == TS_BFLOAT16;
}

int ts_layout_axis(ts_layout layout, int64_t rank, int depth)
{
    if (layout == TS_CHANNELS_FIRST || depth == 0)
        return depth;
    return depth == rank - 1 ? 1 : depth + 1;
}

ts_view ts_view_dense(void *data, ts_dtype dtype, const ts_shape *shape, ts_layout layout)
{
    ts_view view = { .data = data, .dtype = dtype, .shape = *shape };
    int64_t stride = 1;
    for (int depth = (int)shape->rank - 1; depth >= 0; depth--) {
        int axis = ts_layout_axis(layout, shape->rank, depth);
        view.strides[axis] = stride;
        stride = ts_saturating_mul(stride, ts_max(shape->size[axis], 1));
    }
    return view;
}

ts_tensor ts_view_tensor(const ts_view *view)
{
    ts_tensor tensor = { .struct_size = sizeof tensor,
                         .data = view->data,
                         .dtype = (int32_t)view->dtype,
                         .rank = (int32_t)view->shape.rank,
                         .byte_swapped = view->byte_swapped };
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = view->shape.size[axis];
        tensor.strides[axis] = view->strides[axis];
    }
    return tensor;
}

ts_view ts_view_crop(const ts_view *view, const ts_box *frame, const ts_box *box)
{
    ts_view part = *view;
    part.shape = ts_box_shape(box);
    if (ts_shape_volume(&part.shape) == 0)
        return part;
    int64_t offset = 0;
    for (int axis = 0; axis < box->rank; axis++)
        offset += (box->span[axis].begin - frame->span[axis].begin) * view->strides[axis];
    part.data = (char *)view->data + offset * (int64_t)ts_dtype_size(view->dtype);
    return part;
}

ts_copy ts_copy_simplify(const ts_copy *copy)
{
    const ts_view *to = &copy->to;
    const ts_view *from = copy->mode == TS_COPY_ZERO ? to : &copy->from;
    ts_copy out = { copy->mode, *to, *from };

    int order[TS_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < to->shape.rank; axis++) {
        if (to->shape.size[axis] == 1)
            continue;
        int at = count++;
        for (; at > 0 && llabs(to->strides[order[at - 1]]) < llabs(to->strides[axis]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }

    ts_shape shape = { .size = { 1 } };
    out.to.strides[0] = out.from.strides[0] = 1;
    for (int i = 0; i < count; i++) {
        int axis = order[i];
        int64_t size = to->shape.size[axis];
        int64_t last = shape.rank - 1;
        if (last >= 0 && out.to.strides[last] == to->strides[axis] * size &&
            out.from.strides[last] == from->strides[axis] * size)
            shape.size[last] *= size;
        else
            shape.size[last = shape.rank++] = size;
        out.to.strides[last] = to->strides[axis];
        out.from.strides[last] = from->strides[axis];
    }
    shape.rank = ts_max(shape.rank, 1);
    out.to.shape = out.from.shape = shape;
    return out;
}
