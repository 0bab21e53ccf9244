#include "ops/pool/pool.h"

#include <tilespill/pool.h>

#include "api/layer.h"
#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"
#include "ops/pixel/grid.h"

/* In one window of a global maximum's cascade. More would make the smallest tile larger, and leave
 * a GPU too few threads. */
#define MOST_TAPS 64

static ts_status read_options(const char *layer, const ts_pool_options *options,
                              ts_pool_settings *out)
{
    ts_pool_options ours;
    TS_TRY(ts_growable_read("options", options, &ours, sizeof ours));
    out->ceil_mode = ours.ceil_mode != 0;
    out->exclude_padding = ours.exclude_padding != 0;
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        out->axes[i] = (ts_pool_axis_settings){ ours.kernel[i], ours.stride[i], ours.dilation[i],
                                                ours.padding_before[i], ours.padding_after[i] };
    /* Which of the other entries count is known only with the input's shape. */
    if (ts_pool_check_axis(&out->axes[0], 0) != TS_OK)
        return ts_fail(TS_ERR_ARGUMENT, "%s: %s", layer, ts_error_message());
    return TS_OK;
}

static ts_value add_pool(ts_graph *graph, const ts_layer_kind *kind, ts_value input,
                         const ts_pool_options *options)
{
    ts_pool_settings settings = { 0 };
    ts_status checked = read_options(kind->name, options, &settings);
    return ts_graph_add_layer(graph, kind, checked, &input, 1, &settings, sizeof settings);
}

static ts_status lower_max(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_max_pool_op, call->settings, sizeof(ts_pool_settings),
                        call->inputs, 1, out);
}

ts_value ts_graph_max_pool(ts_graph *graph, ts_value input, const ts_pool_options *options)
{
    static const ts_layer_kind kind = { "max_pool", 0, lower_max };
    return add_pool(graph, &kind, input, options);
}

static ts_status lower_average(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_average_pool_op, call->settings, sizeof(ts_pool_settings),
                        call->inputs, 1, out);
}

ts_value ts_graph_average_pool(ts_graph *graph, ts_value input, const ts_pool_options *options)
{
    static const ts_layer_kind kind = { "average_pool", 0, lower_average };
    return add_pool(graph, &kind, input, options);
}

/* A window widens along an axis only once it holds the whole of every later one. So it is always a
 * run of the row-major order, and ties go to the first element. Returns whether any axis is left.
 */
static bool next_window(const ts_shape *shape, ts_pool_settings *out)
{
    *out = (ts_pool_settings){ .ceil_mode = 1 };
    int64_t room = MOST_TAPS;
    for (int axis = (int)shape->rank - 1; axis >= 2; axis--) {
        int64_t kernel = ts_min(shape->size[axis], room);
        out->axes[axis - 2].kernel = kernel;
        room /= kernel;
    }
    return room < MOST_TAPS;
}

static ts_status lower_global_max(const ts_layer_call *call, int64_t *out)
{
    *out = call->inputs[0];
    ts_shape shape = ts_layer_shape(call, *out);
    TS_TRY(ts_pixel_check_rank(&shape));
    for (int axis = 2; axis < shape.rank; axis++)
        if (shape.size[axis] == 0)
            return ts_fail(TS_ERR_ARGUMENT,
                           "the input, %s, has no maximum along axis %d; give it an element",
                           ts_shape_label(&shape).text, axis);

    ts_pool_settings window;
    while (next_window(&shape, &window)) {
        int64_t input = *out;
        TS_TRY(ts_dag_apply(call->dag, &ts_max_pool_op, &window, sizeof window, &input, 1, out));
        shape = ts_layer_shape(call, *out);
    }
    return TS_OK;
}

ts_value ts_graph_global_max_pool(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "global_max_pool", 0, lower_global_max };
    return ts_graph_add_layer(graph, &kind, TS_OK, &input, 1, NULL, 0);
}
