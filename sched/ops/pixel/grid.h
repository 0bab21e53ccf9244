/* From tensors of [N, C, space...] to grids of pixels. */
#ifndef TS_OPS_PIXEL_GRID_H
#define TS_OPS_PIXEL_GRID_H

#include "core/region.h"
#include "core/status.h"
#include "ops/pixel/pixel.h"

/* Fails unless the shape has one to three spatial axes. */
ts_status ts_pixel_check_rank(const ts_shape *shape);

ts_pixel_grid ts_pixel_grid_of(const ts_box *tile);

/* What a tile's work costs, as a multiple, for the vector lanes that its channels leave idle. */
double ts_pixel_idle_factor(const ts_box *tile);

/* The tensor axis that is a grid's depth (0), height (1) or width (2), or -1 if it has none. */
static inline int ts_pixel_axis(int64_t rank, int place)
{
    int axis = (int)rank - 3 + place;
    return axis >= 2 ? axis : -1;
}

/* `needed`, of an input axis of `size`, for the span `output` of an axis of `output_size`. The
 * tiles at the ends take the margins that no output reads, unless that would double them, so that
 * an uncut axis is whole and the caller's memory can serve as the tile. */
ts_span ts_pixel_add_margins(ts_span needed, int64_t size, ts_span output, int64_t output_size);

#endif
