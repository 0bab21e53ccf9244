#include "ops/pixel/grid.h"

#include <tilespill/graph.h>

#include "core/integer.h"
#include "core/text.h"

#define LANES 8

ts_status ts_pixel_check_rank(const ts_shape *shape)
{
    if (shape->rank > 2 && shape->rank <= 2 + TS_MAX_SPATIAL_AXES)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "the input is %s; give 3 to 5 axes: batch, channels and space",
                   ts_shape_label(shape).text);
}

static uint32_t size_at(const ts_box *tile, int axis)
{
    return axis < 0 ? 1 : (uint32_t)ts_span_size(tile->span[axis]);
}

ts_pixel_grid ts_pixel_grid_of(const ts_box *tile)
{
    return (ts_pixel_grid){ .batch = size_at(tile, 0),
                            .depth = size_at(tile, ts_pixel_axis(tile->rank, 0)),
                            .height = size_at(tile, ts_pixel_axis(tile->rank, 1)),
                            .width = size_at(tile, ts_pixel_axis(tile->rank, 2)),
                            .channels = size_at(tile, 1) };
}

double ts_pixel_idle_factor(const ts_box *tile)
{
    int64_t channels = ts_max(ts_span_size(tile->span[1]), 1);
    return (double)ts_round_up(channels, LANES) / (double)channels;
}

ts_span ts_pixel_add_margins(ts_span needed, int64_t size, ts_span output, int64_t output_size)
{
    int64_t most = ts_span_size(needed);
    if (output.begin == 0 && needed.begin <= most)
        needed.begin = 0;
    if (output.end == output_size && size - needed.end <= most)
        needed.end = size;
    return needed;
}
