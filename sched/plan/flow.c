#include "plan/flow.h"

#include "core/alloc.h"

bool ts_flow_is_result(const ts_flow *flow, int64_t tensor)
{
    return flow->operands[tensor] >= 0 && flow->request->operands[flow->operands[tensor]].is_result;
}

static void trace_backward(ts_flow *flow)
{
    const ts_dag *graph = flow->request->graph;
    for (int64_t v = graph->count - 1; v >= 0; v--) {
        const ts_vertex *vertex = &graph->vertices[v];
        ts_flow_value *value = &flow->values[v];
        int64_t gradient = ts_gradient_tensor(v);
        value->contributions += flow->operands[gradient] >= 0 && !ts_flow_is_result(flow, gradient);
        value->reached = value->contributions > 0;

        for (int i = 0; i < vertex->node.input_count; i++) {
            ts_flow_value *input = &flow->values[vertex->inputs[i]];
            input->contributions += value->reached;
            if (input->uses++ == 0) {
                input->user = v;
                input->is_weight = vertex->node.op->weights & TS_INPUT(i);
            }
        }
    }
}

ts_status ts_flow_trace(const ts_request *request, ts_flow *out)
{
    size_t count = (size_t)request->graph->count;
    *out = (ts_flow){ request, ts_calloc(count, sizeof *out->values),
                      ts_calloc(count, sizeof *out->wanted),
                      ts_calloc(2 * count, sizeof *out->operands) };
    if (!out->values || !out->wanted || !out->operands)
        return TS_ERR_MEMORY;

    for (size_t tensor = 0; tensor < 2 * count; tensor++)
        out->operands[tensor] = -1;
    for (int i = 0; i < request->operand_count; i++)
        out->operands[request->operands[i].tensor] = i;

    trace_backward(out);
    for (int64_t v = 0; v < request->graph->count; v++)
        out->wanted[v] = out->values[v].reached && (ts_flow_is_result(out, ts_gradient_tensor(v)) ||
                                                    ts_flow_gradients(out, v));
    return TS_OK;
}

void ts_flow_release(ts_flow *flow)
{
    ts_free(flow->values);
    ts_free(flow->wanted);
    ts_free(flow->operands);
}

bool ts_flow_can_fuse(const ts_flow *flow, const ts_stage *stage)
{
    for (int n = 0; n + 1 < stage->count; n++) {
        int64_t v = stage->values[n];
        const ts_flow_value *value = &flow->values[v];
        if (value->uses != 1 || value->user > stage->values[stage->count - 1] || value->is_weight ||
            flow->request->graph->vertices[v].node.op->gives ||
            flow->operands[ts_value_tensor(v)] >= 0 || flow->operands[ts_gradient_tensor(v)] >= 0)
            return false;
    }
    return true;
}

unsigned ts_flow_gradients(const ts_flow *flow, int64_t value)
{
    const ts_vertex *vertex = &flow->request->graph->vertices[value];
    unsigned gradients = 0;
    for (int i = 0; i < vertex->node.input_count && flow->values[value].reached; i++)
        gradients |= flow->wanted[vertex->inputs[i]] ? TS_INPUT(i) : 0;
    return gradients;
}
