/* Shapes, and boxes inside them in global coordinates. */
#ifndef TS_CORE_REGION_H
#define TS_CORE_REGION_H

#include <stdbool.h>

#include <tilespill/tensor.h>

typedef struct ts_shape {
    int64_t rank;
    int64_t size[TS_MAX_RANK];
} ts_shape;

/* Half-open; `end` is never below `begin`. */
typedef struct ts_span {
    int64_t begin, end;
} ts_span;

/* A box of rank zero holds one element. */
typedef struct ts_box {
    int64_t rank;
    ts_span span[TS_MAX_RANK];
} ts_box;

static inline int64_t ts_span_size(ts_span span)
{
    return span.end - span.begin;
}

ts_shape ts_shape_of(int64_t rank, const int64_t *size);
bool ts_shape_equal(const ts_shape *a, const ts_shape *b);
/* Saturates at INT64_MAX. */
int64_t ts_shape_volume(const ts_shape *shape);

ts_box ts_box_whole(const ts_shape *shape);
ts_shape ts_box_shape(const ts_box *box);
int64_t ts_box_volume(const ts_box *box);
bool ts_box_equal(const ts_box *a, const ts_box *b);
bool ts_box_contains(const ts_box *outer, const ts_box *inner);
bool ts_box_overlaps(const ts_box *a, const ts_box *b);
ts_box ts_box_intersect(const ts_box *a, const ts_box *b);
/* The smallest box that holds both. Empty boxes are ignored. */
ts_box ts_box_hull(const ts_box *a, const ts_box *b);

/* Cuts what is in `box` but not in `hole` into disjoint boxes, and returns how many. */
int ts_box_subtract(const ts_box *box, const ts_box *hole, ts_box out[2 * TS_MAX_RANK]);

#endif
