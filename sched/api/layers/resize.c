#include "ops/resize/resize.h"

#include <inttypes.h>
#include <math.h>

#include <tilespill/resize.h>

#include "api/layer.h"
#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"
#include "ops/pixel/grid.h"

enum {
    INPUT,
    LIKE
};

/* Checks entry `index` of the list that the options use, which entry 0 tells. */
static ts_status check_entry(const ts_resize_settings *resize, int index)
{
    int64_t size = resize->size[index];
    double scale = resize->scale[index];
    if (size != 0 && scale != 0)
        return ts_fail(TS_ERR_ARGUMENT, "size[%d] and scale[%d] are both set; give one of them",
                       index, index);
    if (resize->scale[0] == 0 && (size < 1 || size > TS_MAX_ELEMENTS))
        return ts_fail(TS_ERR_ARGUMENT,
                       "size[%d] is %" PRId64 "; give every spatial axis a size from 1 to 2^48, or "
                       "use scale or like",
                       index, size);
    if (resize->scale[0] != 0 && !(scale > 0 && scale <= (double)TS_MAX_ELEMENTS))
        return ts_fail(TS_ERR_ARGUMENT,
                       "scale[%d] is %g; give every spatial axis a scale above 0, up to 2^48",
                       index, scale);
    return TS_OK;
}

static ts_status scaled_size(int64_t size, double scale, int index, int64_t *out)
{
    double scaled = floor((double)size * scale);
    if (scaled > (double)TS_MAX_ELEMENTS || (size > 0 && scaled < 1))
        return ts_fail(TS_ERR_ARGUMENT,
                       "scale[%d] is %g, on an axis of %" PRId64 "; give one that leaves from 1 to "
                       "2^48 elements",
                       index, scale, size);
    *out = (int64_t)scaled;
    return TS_OK;
}

/* Fills in entry `index` of *out. */
static ts_status settle_axis(const ts_layer_call *call, const ts_shape *input, int index,
                             ts_resize_settings *out)
{
    const ts_resize_settings *given = call->settings;
    if (call->inputs[LIKE] != TS_ABSENT) {
        out->size[index] = ts_layer_shape(call, call->inputs[LIKE]).size[2 + index];
        return TS_OK;
    }
    TS_TRY(check_entry(given, index));
    out->size[index] = given->size[index];
    if (given->size[index])
        return TS_OK;
    out->scale[index] = given->scale[index];
    return scaled_size(input->size[2 + index], given->scale[index], index, &out->size[index]);
}

static ts_status check_like(const ts_layer_call *call, const ts_shape *input)
{
    if (call->inputs[LIKE] == TS_ABSENT)
        return TS_OK;
    ts_shape like = ts_layer_shape(call, call->inputs[LIKE]);
    if (like.rank == input->rank)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "like is %s and the input is %s; give them the same rank",
                   ts_shape_label(&like).text, ts_shape_label(input).text);
}

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    const ts_resize_settings *given = call->settings;
    ts_shape input = ts_layer_shape(call, call->inputs[INPUT]);
    TS_TRY(ts_pixel_check_rank(&input));
    TS_TRY(check_like(call, &input));

    ts_resize_settings resize = { .linear = given->linear, .align_corners = given->align_corners };
    bool changes = false;
    for (int axis = 2; axis < input.rank; axis++) {
        TS_TRY(settle_axis(call, &input, axis - 2, &resize));
        if (input.size[axis] == 0 && resize.size[axis - 2] > 0)
            return ts_fail(TS_ERR_ARGUMENT,
                           "the input, %s, has nothing to sample on axis %d; give it an element",
                           ts_shape_label(&input).text, axis);
        changes |= resize.size[axis - 2] != input.size[axis];
    }
    *out = call->inputs[INPUT];
    if (!changes)
        return TS_OK;
    return ts_dag_apply(call->dag, &ts_resize_op, &resize, sizeof resize, call->inputs, 1, out);
}

static ts_status check_options(const ts_resize_options *options, bool has_like,
                               ts_resize_settings *out)
{
    if (options->mode != TS_RESIZE_NEAREST && options->mode != TS_RESIZE_LINEAR)
        return ts_fail(TS_ERR_ARGUMENT, "mode is %d; give a ts_resize_mode", options->mode);
    out->linear = options->mode == TS_RESIZE_LINEAR;
    out->align_corners = options->align_corners != 0;
    if (out->align_corners && !out->linear)
        return ts_fail(TS_ERR_ARGUMENT,
                       "align_corners is set, which only TS_RESIZE_LINEAR takes; leave it at 0");
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        out->size[i] = options->size[i];
        out->scale[i] = options->scale[i];
        if (has_like && (out->size[i] != 0 || out->scale[i] != 0))
            return ts_fail(TS_ERR_ARGUMENT, "like and %s[%d] are both set; give one of them",
                           out->size[i] ? "size" : "scale", i);
    }
    return has_like ? TS_OK : check_entry(out, 0);
}

ts_value ts_graph_resize(ts_graph *graph, ts_value input, ts_value like,
                         const ts_resize_options *options)
{
    static const ts_layer_kind kind = { "resize", TS_INPUT(LIKE), lower };
    ts_resize_options ours;
    ts_resize_settings settings = { 0 };
    ts_status checked = ts_growable_read("options", options, &ours, sizeof ours);
    if (checked == TS_OK && check_options(&ours, like != TS_VALUE_NONE, &settings) != TS_OK)
        checked = ts_fail(TS_ERR_ARGUMENT, "resize: %s", ts_error_message());
    return ts_graph_add_layer(graph, &kind, checked, (ts_value[]){ input, like }, 2, &settings,
                              sizeof settings);
}
