#include <tilespill/pointwise.h>

#include "api/layer.h"
#include "ops/relu/relu.h"

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_relu_op, NULL, 0, call->inputs, 1, out);
}

ts_value ts_graph_relu(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "relu", 0, lower };
    return ts_graph_add_layer(graph, &kind, TS_OK, &input, 1, NULL, 0);
}
