#include "data/frames.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

ts_view ts_frames_move_axis(const ts_view *view, int64_t from, int64_t to)
{
    ts_view moved = *view;
    for (int64_t axis = 0, next = 0; axis < view->shape.rank; axis++) {
        next += next == from;
        int64_t source = axis == to ? from : next++;
        moved.shape.size[axis] = view->shape.size[source];
        moved.strides[axis] = view->strides[source];
    }
    return moved;
}

ts_view ts_frames_slice(const ts_view *frames, int64_t first, int64_t count)
{
    ts_box whole = ts_box_whole(&frames->shape);
    ts_box part = whole;
    part.span[0] = (ts_span){ first, first + count };
    return ts_view_crop(frames, &whole, &part);
}

ts_shape ts_frame_shape(const ts_view *frames)
{
    return ts_shape_of(frames->shape.rank - 1, frames->shape.size + 1);
}

int64_t ts_frame_bytes(const ts_view *frames)
{
    ts_shape shape = ts_frame_shape(frames);
    return ts_shape_volume(&shape) * (int64_t)ts_dtype_size(frames->dtype);
}

/* A constant `bytes` turns each memcpy into one move. */
static inline __attribute__((always_inline)) void
pick(char *to, const char *from, int64_t step_bytes, int64_t count, size_t bytes)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * (int64_t)bytes, from + i * step_bytes, bytes);
}

static void copy_runs(char *to, const char *from, int64_t step_bytes, int64_t count, int64_t bytes)
{
    switch (bytes) {
    case 1:
        pick(to, from, step_bytes, count, 1);
        break;
    case 2:
        pick(to, from, step_bytes, count, 2);
        break;
    case 4:
        pick(to, from, step_bytes, count, 4);
        break;
    case 8:
        pick(to, from, step_bytes, count, 8);
        break;
    default:
        pick(to, from, step_bytes, count, (size_t)bytes);
    }
}

static void swap_bytes(char *elements, int64_t count, int64_t size)
{
    for (char *element = elements; element < elements + count * size; element += size)
        for (int64_t i = 0; i < size / 2; i++) {
            char kept = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = kept;
        }
}

void ts_frames_copy(const ts_view *from, void *to)
{
    int64_t volume = ts_shape_volume(&from->shape);
    if (volume == 0)
        return;
    ts_view dense = ts_view_dense(to, from->dtype, &from->shape, TS_CHANNELS_FIRST);
    ts_view view = ts_copy_simplify(&(ts_copy){ TS_COPY_SET, dense, *from }).from;

    /* A line is the runs of adjacent elements along the last axis that is not itself a run. */
    int64_t size = (int64_t)ts_dtype_size(view.dtype);
    int64_t axes = view.shape.rank;
    int64_t run = view.strides[axes - 1] == 1 ? view.shape.size[--axes] : 1;
    int64_t runs = axes > 0 ? view.shape.size[--axes] : 1;
    for (int64_t line = 0; line < volume / (runs * run); line++) {
        int64_t offset = 0;
        for (int64_t axis = axes - 1, rest = line; axis >= 0; rest /= view.shape.size[axis--])
            offset += rest % view.shape.size[axis] * view.strides[axis];
        copy_runs((char *)to + line * runs * run * size, (const char *)view.data + offset * size,
                  view.strides[axes] * size, runs, run * size);
    }
    if (view.byte_swapped)
        swap_bytes(to, volume, size);
}

void ts_frames_announce(const ts_view *frames)
{
    /* The frames of a column-major file are spread all over it. */
    int64_t bytes = ts_frame_bytes(frames);
    if (bytes != frames->strides[0] * (int64_t)ts_dtype_size(frames->dtype))
        return;
    uintptr_t lead = (uintptr_t)frames->data % (uintptr_t)sysconf(_SC_PAGESIZE);
    madvise((char *)frames->data - lead, lead + (size_t)(bytes * frames->shape.size[0]),
            MADV_WILLNEED);
}
