#include "core/region.h"

#include <string.h>

#include "core/integer.h"

ts_shape ts_shape_of(int64_t rank, const int64_t *size)
{
    ts_shape shape = { .rank = rank };
    for (int axis = 0; axis < rank; axis++)
        shape.size[axis] = size[axis];
    return shape;
}

bool ts_shape_equal(const ts_shape *a, const ts_shape *b)
{
    return a->rank == b->rank && !memcmp(a->size, b->size, (size_t)a->rank * sizeof *a->size);
}

int64_t ts_shape_volume(const ts_shape *shape)
{
    int64_t volume = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        volume = ts_saturating_mul(volume, shape->size[axis]);
    return volume;
}

ts_box ts_box_whole(const ts_shape *shape)
{
    ts_box box = { .rank = shape->rank };
    for (int axis = 0; axis < shape->rank; axis++)
        box.span[axis].end = shape->size[axis];
    return box;
}

ts_shape ts_box_shape(const ts_box *box)
{
    ts_shape shape = { .rank = box->rank };
    for (int axis = 0; axis < box->rank; axis++)
        shape.size[axis] = ts_span_size(box->span[axis]);
    return shape;
}

int64_t ts_box_volume(const ts_box *box)
{
    int64_t volume = 1;
    for (int axis = 0; axis < box->rank; axis++)
        volume = ts_saturating_mul(volume, ts_span_size(box->span[axis]));
    return volume;
}

bool ts_box_equal(const ts_box *a, const ts_box *b)
{
    return a->rank == b->rank && !memcmp(a->span, b->span, (size_t)a->rank * sizeof *a->span);
}

bool ts_box_contains(const ts_box *outer, const ts_box *inner)
{
    for (int axis = 0; axis < outer->rank; axis++)
        if (inner->span[axis].begin < outer->span[axis].begin ||
            inner->span[axis].end > outer->span[axis].end)
            return false;
    return true;
}

bool ts_box_overlaps(const ts_box *a, const ts_box *b)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (ts_max(a->span[axis].begin, b->span[axis].begin) >=
            ts_min(a->span[axis].end, b->span[axis].end))
            return false;
    return true;
}

ts_box ts_box_intersect(const ts_box *a, const ts_box *b)
{
    ts_box box = { .rank = a->rank };
    for (int axis = 0; axis < a->rank; axis++) {
        int64_t begin = ts_max(a->span[axis].begin, b->span[axis].begin);
        int64_t end = ts_min(a->span[axis].end, b->span[axis].end);
        box.span[axis] = (ts_span){ begin, ts_max(begin, end) };
    }
    return box;
}

ts_box ts_box_hull(const ts_box *a, const ts_box *b)
{
    if (ts_box_volume(a) == 0)
        return *b;
    if (ts_box_volume(b) == 0)
        return *a;
    ts_box box = { .rank = a->rank };
    for (int axis = 0; axis < a->rank; axis++)
        box.span[axis] = (ts_span){ ts_min(a->span[axis].begin, b->span[axis].begin),
                                    ts_max(a->span[axis].end, b->span[axis].end) };
    return box;
}

int ts_box_subtract(const ts_box *box, const ts_box *hole, ts_box out[2 * TS_MAX_RANK])
{
    if (!ts_box_overlaps(box, hole)) {
        out[0] = *box;
        return ts_box_volume(box) > 0;
    }
    int count = 0;
    ts_box rest = *box;
    for (int axis = 0; axis < box->rank; axis++) {
        ts_span *span = &rest.span[axis];
        if (span->begin < hole->span[axis].begin) {
            out[count] = rest;
            out[count++].span[axis].end = span->begin = hole->span[axis].begin;
        }
        if (span->end > hole->span[axis].end) {
            out[count] = rest;
            out[count++].span[axis].begin = span->end = hole->span[axis].end;
        }
    }
    return count;
}
