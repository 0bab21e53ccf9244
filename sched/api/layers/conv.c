#include "ops/conv/conv.h"

#include "api/layer.h"
#include "core/growable.h"

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_conv_op, call->settings, sizeof(ts_conv_settings),
                        call->inputs, call->inputs[TS_CONV_BIAS] == TS_ABSENT ? 2 : 3, out);
}

ts_value ts_graph_conv(ts_graph *graph, ts_value input, ts_value weight, ts_value bias,
                       const ts_conv_options *options)
{
    static const ts_layer_kind kind = { "conv", TS_INPUT(TS_CONV_BIAS), lower };
    ts_conv_options ours = { 0 };
    ts_status checked = ts_growable_read("options", options, &ours, sizeof ours);
    ts_conv_settings settings = ts_conv_settings_of(&ours);
    return ts_graph_add_layer(graph, &kind, checked, (ts_value[]){ input, weight, bias }, 3,
                              &settings, sizeof settings);
}
