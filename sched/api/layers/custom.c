#include "ops/custom/custom.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/layer.h"
#include "core/growable.h"

typedef struct settings {
    ts_custom_op op; /* without its name */
    ts_custom_callbacks callbacks;
} settings;

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    const settings *ours = call->settings;
    ts_custom_op op = ours->op;
    op.name = ours->callbacks.name;
    ts_shape shapes[TS_MAX_CUSTOM_INPUTS];
    for (int i = 0; i < call->input_count; i++)
        shapes[i] = ts_layer_shape(call, call->inputs[i]);
    ts_custom_rule rule;
    TS_TRY(ts_custom_rule_ask(&op, shapes, call->input_count, &rule));

    const void *lasting = &rule;
    if (!ts_custom_rule_fits(&rule))
        TS_TRY(ts_layer_keep(call, &rule, sizeof rule, &lasting));
    ts_custom_request request = { &ours->callbacks, lasting, op.parameters };
    return ts_dag_apply(call->dag,
                        op.backward ? &ts_custom_differentiable_op : &ts_custom_constant_op,
                        &request, sizeof request, call->inputs, call->input_count, out);
}

static ts_status check_inputs(const ts_value *inputs, int32_t count)
{
    if (count < 1 || count > TS_MAX_CUSTOM_INPUTS)
        return ts_fail(TS_ERR_ARGUMENT, "count is %d; give 1 to %d inputs", count,
                       TS_MAX_CUSTOM_INPUTS);
    if (!inputs)
        return ts_fail(TS_ERR_ARGUMENT, "inputs is NULL; pass an array of %d values", count);
    return TS_OK;
}

static ts_status read_op(const ts_custom_op *theirs, int32_t count, settings *out)
{
    ts_custom_op *op = &out->op;
    if (!theirs)
        return ts_fail(TS_ERR_ARGUMENT, "op is NULL; start one from TS_CUSTOM_OP_INIT");
    TS_TRY(ts_growable_read("op", theirs, op, sizeof *op));
    if (!op->rule || !op->forward)
        return ts_fail(TS_ERR_ARGUMENT, "op.%s is NULL; only backward may be left out",
                       op->rule ? "forward" : "rule");
    if (op->parameters >> count)
        return ts_fail(TS_ERR_ARGUMENT,
                       "op.parameters is %#" PRIx64 "; set only the bits of the %d inputs",
                       op->parameters, count);

    out->callbacks = (ts_custom_callbacks){ op->forward, op->backward, .user = op->user };
    snprintf(out->callbacks.name, sizeof out->callbacks.name, "%s",
             op->name && *op->name ? op->name : "custom");
    op->name = NULL;
    return TS_OK;
}

ts_value ts_graph_custom(ts_graph *graph, const ts_custom_op *op, const ts_value *inputs,
                         int32_t count)
{
    static const ts_layer_kind kind = { "custom", 0, lower };
    settings ours = { 0 };
    ts_status checked = check_inputs(inputs, count);
    if (checked == TS_OK)
        checked = read_op(op, count, &ours);
    else
        count = 0;
    return ts_graph_add_layer(graph, &kind, checked, inputs, count, &ours, sizeof ours);
}
