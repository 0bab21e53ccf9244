#include "ops/pad/pad.h"

#include <inttypes.h>
#include <string.h>

#include "api/layers/arrange.h"
#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"

/* The most that a mode can add to an axis, of which `kept` elements are not cut off. */
static int64_t most_padding(int64_t mode, int64_t size, int64_t kept)
{
    if (mode == TS_PAD_REFLECT)
        return ts_max(size - 1, 0);
    if (mode == TS_PAD_CIRCULAR)
        return kept;
    return mode == TS_PAD_REPLICATE && size == 0 ? 0 : TS_MAX_ELEMENTS;
}

/* What negative amounts leave of an axis. It ends before it begins if they take too much. */
static ts_span kept_of(const ts_pad_settings *pad, const ts_shape *input, int axis)
{
    return (ts_span){ ts_max(-pad->before[axis], 0),
                      input->size[axis] - ts_max(-pad->after[axis], 0) };
}

static ts_status check_axis(const ts_pad_settings *pad, const ts_shape *input, int axis)
{
    int64_t kept = ts_span_size(kept_of(pad, input, axis));
    int64_t most = most_padding(pad->mode, input->size[axis], kept);
    if (axis >= input->rank)
        ts_message_set("has no such axis; leave them at 0");
    else if (kept < 0)
        ts_message_set("has fewer elements to cut off; cut at most %" PRId64, input->size[axis]);
    else if (ts_max(pad->before[axis], pad->after[axis]) > most)
        ts_message_set("has too few elements for this mode; pad by at most %" PRId64, most);
    else
        return TS_OK;
    return ts_fail(
        TS_ERR_ARGUMENT,
        "before[%d] and after[%d] are %" PRId64 " and %" PRId64 ", but the input, %s, %s", axis,
        axis, pad->before[axis], pad->after[axis], ts_shape_label(input).text, ts_error_message());
}

/* As slices of their own, the borders need only the far end of the axis and not all between. */
static ts_status wrap_axis(const ts_layer_call *call, int64_t input, int axis, int64_t *out)
{
    const ts_pad_settings *pad = call->settings;
    ts_shape shape = ts_layer_shape(call, input);
    ts_span kept = kept_of(pad, &shape, axis);
    int64_t parts[3];
    int count = 0;
    if (pad->before[axis] > 0)
        TS_TRY(ts_layer_slice(call, input, axis,
                              (ts_span){ kept.end - pad->before[axis], kept.end }, 1,
                              &parts[count++]));
    TS_TRY(ts_layer_slice(call, input, axis, kept, 1, &parts[count++]));
    if (pad->after[axis] > 0)
        TS_TRY(ts_layer_slice(call, input, axis,
                              (ts_span){ kept.begin, kept.begin + pad->after[axis] }, 1,
                              &parts[count++]));
    return ts_layer_concatenate(call, parts, count, axis, out);
}

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    const ts_pad_settings *pad = call->settings;
    ts_shape input = ts_layer_shape(call, call->inputs[0]);
    *out = call->inputs[0];
    bool changes = false;
    for (int axis = 0; axis < TS_MAX_RANK; axis++) {
        if (pad->before[axis] == 0 && pad->after[axis] == 0)
            continue;
        changes = true;
        TS_TRY(check_axis(pad, &input, axis));
        if (pad->mode == TS_PAD_CIRCULAR)
            TS_TRY(wrap_axis(call, *out, axis, out));
    }
    if (!changes || pad->mode == TS_PAD_CIRCULAR)
        return TS_OK;
    return ts_dag_apply(call->dag, &ts_pad_op, pad, sizeof *pad, call->inputs, 1, out);
}

static ts_status check_amounts(const char *name, const int64_t *amounts)
{
    for (int axis = 0; axis < TS_MAX_RANK; axis++)
        if (amounts[axis] < -TS_MAX_ELEMENTS || amounts[axis] > TS_MAX_ELEMENTS)
            return ts_fail(TS_ERR_ARGUMENT,
                           "pad: %s[%d] is %" PRId64 "; give one from -2^48 to 2^48", name, axis,
                           amounts[axis]);
    return TS_OK;
}

static ts_status read_options(const ts_pad_options *options, ts_pad_settings *out)
{
    ts_pad_options ours;
    TS_TRY(ts_growable_read("options", options, &ours, sizeof ours));
    if (ours.mode < TS_PAD_ZERO || ours.mode > TS_PAD_CIRCULAR)
        return ts_fail(TS_ERR_ARGUMENT, "pad: mode is %" PRId64 "; give a ts_pad_mode", ours.mode);
    TS_TRY(check_amounts("before", ours.before));
    TS_TRY(check_amounts("after", ours.after));
    out->mode = ours.mode;
    memcpy(out->before, ours.before, sizeof out->before);
    memcpy(out->after, ours.after, sizeof out->after);
    return TS_OK;
}

ts_value ts_graph_pad(ts_graph *graph, ts_value input, const ts_pad_options *options)
{
    static const ts_layer_kind kind = { "pad", 0, lower };
    ts_pad_settings settings = { 0 };
    ts_status checked = read_options(options, &settings);
    return ts_graph_add_layer(graph, &kind, checked, &input, 1, &settings, sizeof settings);
}
