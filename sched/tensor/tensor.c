#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"
#include "host/pages.h"

/* Keeps every byte offset inside 63 bits. */
#define LARGEST_SPAN ((int64_t)1 << 56)

ts_shape ts_tensor_shape(const ts_tensor *tensor)
{
    return ts_shape_of(tensor->rank, tensor->shape);
}

static bool is_empty(const ts_tensor *tensor)
{
    ts_shape shape = ts_tensor_shape(tensor);
    return ts_shape_volume(&shape) == 0;
}

bool ts_shape_is_too_large(const ts_shape *shape)
{
    int64_t volume = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        volume = ts_saturating_mul(volume, ts_max(shape->size[axis], 1));
    return volume > TS_MAX_ELEMENTS;
}

static ts_status check_shape(const char *name, int32_t dtype, int32_t rank, const int64_t *size)
{
    if (!ts_dtype_size((ts_dtype)dtype))
        return ts_fail(TS_ERR_ARGUMENT, "%s has dtype %d; use one of the ts_dtype values", name,
                       dtype);
    if (rank < 0 || rank > TS_MAX_RANK)
        return ts_fail(TS_ERR_ARGUMENT, "%s has rank %d; a tensor has 0 to %d axes", name, rank,
                       TS_MAX_RANK);
    if (rank > 0 && !size)
        return ts_fail(TS_ERR_ARGUMENT, "the shape of %s is NULL; give %d sizes", name, rank);

    ts_shape shape = ts_shape_of(rank, size);
    for (int axis = 0; axis < rank; axis++)
        if (size[axis] < 0)
            return ts_fail(TS_ERR_ARGUMENT, "%s is %s; no size may be negative", name,
                           ts_shape_label(&shape).text);
    if (ts_shape_is_too_large(&shape))
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s, past the limit of 2^48 elements; split it", name,
                       ts_shape_label(&shape).text);
    return TS_OK;
}

ts_status ts_tensor_describe(void *data, ts_dtype dtype, int32_t rank, const int64_t *shape,
                             ts_layout layout, ts_tensor *out)
{
    TS_TRY(check_shape("the tensor", (int32_t)dtype, rank, shape));
    if (layout != TS_CHANNELS_FIRST && layout != TS_CHANNELS_LAST)
        return ts_fail(TS_ERR_ARGUMENT, "layout is %d; use TS_CHANNELS_FIRST or TS_CHANNELS_LAST",
                       (int)layout);

    ts_shape whole = ts_shape_of(rank, shape);
    ts_view view = ts_view_dense(data, dtype, &whole, layout);
    ts_tensor tensor = { .data = data, .dtype = (int32_t)dtype, .rank = rank };
    for (int axis = 0; axis < rank; axis++) {
        tensor.shape[axis] = shape[axis];
        tensor.strides[axis] = view.strides[axis];
    }
    return ts_growable_write("out", &tensor, sizeof tensor, out);
}

ts_tensor ts_tensor_held(const ts_tensor *tensor)
{
    ts_tensor held = *tensor;
    if (tensor->part.is_part)
        held.shape[tensor->part.axis] = tensor->part.end - tensor->part.begin;
    held.part = (ts_part){ 0 };
    return held;
}

static ts_status check_part(const char *name, ts_tensor *tensor)
{
    ts_part *part = &tensor->part;
    if (!part->is_part) {
        *part = (ts_part){ 0 };
        return TS_OK;
    }
    ts_shape shape = ts_tensor_shape(tensor);
    if (part->axis < 0 || part->axis >= tensor->rank || part->begin < 0 ||
        part->end < part->begin || part->end > tensor->shape[part->axis])
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s is %s, and its part is %" PRId64 " to %" PRId64
                       " of axis %d; give a range "
                       "inside the shape, which is that of the whole tensor",
                       name, ts_shape_label(&shape).text, part->begin, part->end, part->axis);
    return TS_OK;
}

ts_status ts_tensor_read(const char *name, const ts_tensor *theirs, ts_tensor *out)
{
    TS_TRY(ts_tensor_read_part(name, theirs, out));
    if (out->part.is_part)
        return ts_fail(TS_ERR_ARGUMENT, "%s is a part of a tensor; this call takes the whole",
                       name);
    return TS_OK;
}

ts_status ts_tensor_read_part(const char *name, const ts_tensor *theirs, ts_tensor *out)
{
    if (!theirs)
        return ts_fail(TS_ERR_ARGUMENT, "%s is NULL; pass a tensor", name);
    TS_TRY(ts_growable_read(name, theirs, out, sizeof *out));
    TS_TRY(check_shape(name, out->dtype, out->rank, out->shape));
    if (out->memory != TS_MEMORY_HOST && out->memory != TS_MEMORY_CUDA)
        return ts_fail(TS_ERR_ARGUMENT, "%s has memory %d; use TS_MEMORY_HOST or TS_MEMORY_CUDA",
                       name, out->memory);
    if (out->byte_swapped && out->memory != TS_MEMORY_HOST)
        return ts_fail(TS_ERR_ARGUMENT, "%s is byte-swapped on a GPU; keep it on the host", name);

    TS_TRY(check_part(name, out));
    ts_tensor held = ts_tensor_held(out);
    bool empty = is_empty(&held);
    for (int axis = 0; axis < out->rank; axis++) {
        int64_t *stride = &out->strides[axis];
        if (empty || held.shape[axis] == 1)
            *stride = 0; /* never used, so frameworks leave anything there */
        else if (*stride == INT64_MIN ||
                 ts_saturating_mul(llabs(*stride), held.shape[axis]) > LARGEST_SPAN)
            return ts_fail(TS_ERR_ARGUMENT,
                           "%s has a stride of %" PRId64 " on axis %d, which no memory holds; "
                           "give strides in elements, and keep an axis within 2^56 of them",
                           name, *stride, axis);
    }
    return TS_OK;
}

ts_status ts_tensor_check_data(const char *name, const ts_tensor *tensor)
{
    if (is_empty(tensor))
        return TS_OK;
    if (!tensor->data)
        return ts_fail(TS_ERR_ARGUMENT, "the data of %s is NULL; point it at the elements", name);
    uint64_t size = ts_dtype_size((ts_dtype)tensor->dtype);
    if ((uintptr_t)tensor->data % size)
        return ts_fail(TS_ERR_ARGUMENT, "the data of %s is at %p; align %s to %d bytes", name,
                       tensor->data, ts_dtype_name((ts_dtype)tensor->dtype), (int)size);
    return TS_OK;
}

/* Each axis must step over all that the faster axes span. Slices and permutations of a dense array
 * pass; strides that interleave without colliding are refused with those that collide. */
static bool elements_are_distinct(const ts_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = llabs(tensor->strides[axis]);
        int64_t spanned = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != axis && llabs(tensor->strides[other]) <= stride)
                spanned += llabs(tensor->strides[other]) * (tensor->shape[other] - 1);
        if (tensor->shape[axis] > 1 && stride <= spanned)
            return false;
    }
    return true;
}

ts_status ts_tensor_check_result(const char *name, const ts_tensor *tensor)
{
    if (!ts_dtype_is_result((ts_dtype)tensor->dtype) || tensor->byte_swapped)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s is %s%s; a result is float32, float16 or bfloat16 in native byte order",
                       name, tensor->byte_swapped ? "byte-swapped " : "",
                       ts_dtype_name((ts_dtype)tensor->dtype));
    return ts_tensor_check_distinct(name, tensor);
}

ts_status ts_tensor_check_distinct(const char *name, const ts_tensor *tensor)
{
    if (!is_empty(tensor) && !elements_are_distinct(tensor)) {
        ts_shape shape = ts_tensor_shape(tensor);
        ts_shape strides = ts_shape_of(tensor->rank, tensor->strides);
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s is %s with strides %s, so its elements may share memory; give each its "
                       "own, as ts_tensor_describe() does",
                       name, ts_shape_label(&shape).text, ts_shape_label(&strides).text);
    }
    return TS_OK;
}

/* The addresses that a tensor spans, leaving out the axes that step by a multiple of `period`. */
static ts_span bytes_spanned(const ts_tensor *tensor, int64_t period)
{
    int64_t size = (int64_t)ts_dtype_size((ts_dtype)tensor->dtype);
    int64_t address = (int64_t)((uintptr_t)tensor->data % (uintptr_t)LARGEST_SPAN);
    ts_span span = { address, address + size };
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = tensor->strides[axis] * size;
        if (period == 0 || stride % period != 0)
            *(stride < 0 ? &span.begin : &span.end) += stride * (tensor->shape[axis] - 1);
    }
    return span;
}

void ts_tensor_expect_writes(const ts_tensor *tensor)
{
    ts_shape shape = ts_tensor_shape(tensor);
    int64_t bytes = ts_shape_volume(&shape) * (int64_t)ts_dtype_size((ts_dtype)tensor->dtype);
    bool forward = true;
    for (int axis = 0; axis < tensor->rank; axis++)
        forward &= tensor->strides[axis] >= 0;
    if (tensor->memory == TS_MEMORY_HOST && forward &&
        ts_span_size(bytes_spanned(tensor, 0)) == bytes)
        ts_pages_expect_writes(tensor->data, bytes);
}

/* Slices of one array interleave. They are apart if they keep to different parts of a period that
 * one of the strides sets. */
static bool interleave_apart(const ts_tensor *a, const ts_tensor *b)
{
    for (int axis = 0; axis < a->rank; axis++) {
        int64_t period = llabs(a->strides[axis]) * (int64_t)ts_dtype_size((ts_dtype)a->dtype);
        if (period == 0)
            continue;
        ts_span first = bytes_spanned(a, period);
        ts_span second = bytes_spanned(b, period);
        int64_t distance = second.begin - first.begin;
        distance -= ts_floor_div(distance, period) * period;
        if (distance >= ts_span_size(first) && distance + ts_span_size(second) <= period)
            return true;
    }
    return false;
}

ts_span ts_tensor_addresses(const ts_tensor *tensor)
{
    return is_empty(tensor) ? (ts_span){ 0, 0 } : bytes_spanned(tensor, 0);
}

bool ts_tensors_may_overlap(const ts_tensor *a, const ts_tensor *b)
{
    if (is_empty(a) || is_empty(b) || a->memory != b->memory)
        return false;
    ts_span first = bytes_spanned(a, 0);
    ts_span second = bytes_spanned(b, 0);
    return first.begin < second.end && second.begin < first.end && !interleave_apart(a, b) &&
           !interleave_apart(b, a);
}

ts_view ts_tensor_view(const ts_tensor *tensor)
{
    ts_view view = { tensor->data, (ts_dtype)tensor->dtype, tensor->byte_swapped != 0,
                     .shape = ts_tensor_shape(tensor) };
    memcpy(view.strides, tensor->strides, sizeof view.strides);
    return view;
}
