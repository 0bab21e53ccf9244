/* A tile's kernels first tabulate each axis in the workspace, and then look their sources up. */
#include "core/integer.h"
#include "ops/pixel/grid.h"
#include "ops/resize/resize.h"

/* Without its tables. */
static ts_resize_axis axis_of(const ts_tile *tile, int place)
{
    int axis = ts_pixel_axis(tile->output.rank, place);
    if (axis < 0)
        return (ts_resize_axis){ .map.formula = TS_RESIZE_BY_COPY, .input = 1, .output = 1 };
    return (ts_resize_axis){
        .map = ts_resize_map_of(tile->node, axis),
        .input_begin = tile->inputs[0].span[axis].begin,
        .output_begin = tile->output.span[axis].begin,
        .input = (uint32_t)ts_span_size(tile->inputs[0].span[axis]),
        .output = (uint32_t)ts_span_size(tile->output.span[axis]),
    };
}

static int64_t taps_bytes(const ts_resize_axis *axis)
{
    return axis->output * (int64_t)sizeof *axis->taps;
}

static int64_t tables_bytes(const ts_tile *tile, const ts_resize_axis *axis)
{
    int64_t firsts = tile->gradients ? (int64_t)axis->input + 1 : 0;
    return taps_bytes(axis) + firsts * (int64_t)sizeof *axis->firsts;
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    (void)device;
    *bytes = 0;
    for (int place = 0; place < TS_MAX_SPATIAL_AXES; place++) {
        ts_resize_axis axis = axis_of(tile, place);
        *bytes += tables_bytes(tile, &axis);
    }
    return TS_OK;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    static ts_resize_run_fn *const runs[] = TS_BY_DEVICE(ts_resize_, _run);
    const ts_tile *tile = &call->tile;
    bool backward = tile->gradients;
    ts_resize_args args = {
        .from = backward ? call->output_gradient : call->inputs[0],
        .to = backward ? call->input_gradients[0] : call->output,
        .dtype = (int32_t)tile->dtype,
        .linear = ts_resize_parameters(tile->node)->linear != 0,
        .input = ts_pixel_grid_of(&tile->inputs[0]),
        .output = ts_pixel_grid_of(&tile->output),
    };
    ts_resize_axis *axes[] = { &args.z, &args.y, &args.x };
    char *tables = call->workspace;
    for (int place = 0; place < TS_COUNT(axes); place++) {
        ts_resize_axis *axis = axes[place];
        *axis = axis_of(tile, place);
        axis->taps = (ts_resize_tap *)tables;
        axis->firsts = backward ? (uint32_t *)(tables + taps_bytes(axis)) : NULL;
        tables += tables_bytes(tile, axis);
    }
    return runs[stream->device->kind](stream, &args, backward);
}

const ts_kernels ts_resize_kernels = { .workspace = workspace, .run = run };
