#include <math.h>

#include <tilespill/pool.h>
#include <tilespill/reduce.h>

#include "api/layer.h"
#include "core/integer.h"
#include "core/text.h"
#include "ops/activation/activation.h"
#include "ops/sum/sum.h"

typedef struct reduction {
    int64_t count, axes[TS_MAX_RANK];
    int64_t keep_axes, mean;
} reduction;

static ts_status apply(const ts_layer_call *call, const ts_op *op, int64_t axes, bool mean,
                       int64_t *out)
{
    ts_shape shape = ts_layer_shape(call, call->inputs[0]);
    int64_t terms = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            terms = ts_saturating_mul(terms, shape.size[axis]);

    ts_sum_settings settings = { axes, mean ? terms : 0 };
    TS_TRY(ts_dag_apply(call->dag, op, &settings, sizeof settings, call->inputs, 1, out));
    if (!mean || terms > 0)
        return TS_OK;

    /* The mean of nothing is NaN, and a sum with no tiles has no kernel to divide in. */
    int64_t zeros = *out;
    ts_activation_settings undefined = { .kind = TS_ACTIVATION_SCALE, .slope = NAN };
    return ts_dag_apply(call->dag, &ts_activation_op, &undefined, sizeof undefined, &zeros, 1, out);
}

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    const reduction *settings = call->settings;
    int64_t rank = ts_layer_shape(call, call->inputs[0]).rank;
    int64_t axes = settings->count ? 0 : (1 << rank) - 1;
    for (int i = 0; i < settings->count; i++) {
        int axis;
        TS_TRY(ts_layer_axis(settings->axes[i], rank, &axis));
        if (axes >> axis & 1)
            return ts_fail(TS_ERR_ARGUMENT, "axes has axis %d twice; give each only once", axis);
        axes |= 1 << axis;
    }
    const ts_op *op = settings->keep_axes ? &ts_sum_keeping_op : &ts_sum_dropping_op;
    return apply(call, op, axes, settings->mean, out);
}

static ts_status read_axes(const int32_t *axes, int32_t count, reduction *settings)
{
    if (count < 0 || count > TS_MAX_RANK)
        return ts_fail(TS_ERR_ARGUMENT, "count is %d; it must be from 0, for all axes, to %d",
                       (int)count, TS_MAX_RANK);
    if (count > 0 && !axes)
        return ts_fail(TS_ERR_ARGUMENT, "axes is NULL, but count is %d; for all axes, make it 0",
                       (int)count);
    for (; settings->count < count; settings->count++)
        settings->axes[settings->count] = axes[settings->count];
    return TS_OK;
}

ts_value ts_graph_sum(ts_graph *graph, ts_value input, const int32_t *axes, int32_t count,
                      int32_t keep_axes)
{
    static const ts_layer_kind kind = { "sum", 0, lower };
    reduction settings = { .keep_axes = keep_axes != 0 };
    ts_status checked = read_axes(axes, count, &settings);
    return ts_graph_add_layer(graph, &kind, checked, &input, 1, &settings, sizeof settings);
}

ts_value ts_graph_mean(ts_graph *graph, ts_value input, const int32_t *axes, int32_t count,
                       int32_t keep_axes)
{
    static const ts_layer_kind kind = { "mean", 0, lower };
    reduction settings = { .keep_axes = keep_axes != 0, .mean = true };
    ts_status checked = read_axes(axes, count, &settings);
    return ts_graph_add_layer(graph, &kind, checked, &input, 1, &settings, sizeof settings);
}

static ts_status lower_global_average(const ts_layer_call *call, int64_t *out)
{
    ts_shape shape = ts_layer_shape(call, call->inputs[0]);
    if (shape.rank < 3 || shape.rank > 2 + TS_MAX_SPATIAL_AXES)
        return ts_fail(TS_ERR_ARGUMENT,
                       "input is %s; it must have a batch, channels and 1 to %d spatial axes",
                       ts_shape_label(&shape).text, TS_MAX_SPATIAL_AXES);
    int64_t space = (1 << shape.rank) - (1 << 2);
    return apply(call, &ts_sum_keeping_op, space, true, out);
}

ts_value ts_graph_global_average_pool(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "global_average_pool", 0, lower_global_average };
    return ts_graph_add_layer(graph, &kind, TS_OK, &input, 1, NULL, 0);
}
