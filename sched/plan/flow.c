#include "plan/flow.h"

#include "core/integer.h"

/* In all values. The planner adds up their bytes and those of their gradients. */
#define MOST_ELEMENTS ((int64_t)1 << 56)

bool ts_flow_is_result(const ts_flow *flow, int64_t tensor)
{
    return flow->operands[tensor] >= 0 && flow->request->operands[flow->operands[tensor]].is_result;
}

bool ts_flow_is_given(const ts_flow *flow, int64_t tensor)
{
    return flow->operands[tensor] >= 0 && !ts_flow_is_result(flow, tensor);
}

bool ts_flow_is_relayed(const ts_flow *flow, int64_t tensor)
{
    return flow->machine->device_count > 1 && flow->operands[tensor] >= 0 &&
           flow->request->operands[flow->operands[tensor]].storage.on_device;
}

bool ts_flow_is_shared_table(const ts_flow *flow, int64_t value)
{
    int operand = flow->operands[ts_value_tensor(value)];
    return ts_crew_members(flow->machine) == 1 && flow->values[value].lookups > 1 &&
           ts_flow_is_given(flow, ts_value_tensor(value)) &&
           !flow->request->operands[operand].storage.on_device;
}

bool ts_flow_is_host_weight(const ts_flow *flow, int64_t value)
{
    int64_t tensor = ts_value_tensor(value);
    if (!flow->values[value].live || flow->values[value].lookups || !ts_flow_is_given(flow, tensor))
        return false;
    const ts_operand *operand = &flow->request->operands[flow->operands[tensor]];
    return flow->tensors[tensor].is_replicated && flow->tensors[tensor].device_bytes > 0 &&
           !operand->part && !operand->storage.on_device &&
           ts_dtype_is_result((ts_dtype)operand->storage.dtype) &&
           ts_dtype_size((ts_dtype)operand->storage.dtype) <= sizeof(float);
}

ts_dtype ts_flow_dtype(const ts_flow *flow, int64_t tensor)
{
    if (flow->values[tensor / 2].lookups)
        return TS_INT64;
    const ts_node *node = &ts_flow_vertex(flow, tensor / 2)->node;
    if (ts_is_gradient(tensor) || !node->op)
        return TS_FLOAT32;
    return ts_operand_dtype(node, TS_OUTPUT, false, flow->request->precision);
}

static ts_status check_size(const ts_dag *graph)
{
    int64_t elements = 0;
    for (int64_t v = 0; v < graph->count && elements <= MOST_ELEMENTS; v++)
        elements += ts_shape_volume(&graph->vertices[v].node.output);
    if (elements > MOST_ELEMENTS)
        return ts_fail(TS_ERR_ARGUMENT, "the graph's values together are past the limit of 2^56 "
                                        "elements; use smaller inputs, or split the graph");
    return TS_OK;
}

static void trace_uses(ts_flow *flow)
{
    for (int64_t v = flow->request->graph->count - 1; v >= 0; v--) {
        const ts_vertex *vertex = ts_flow_vertex(flow, v);
        const ts_op *op = vertex->node.op;
        ts_flow_value *value = &flow->values[v];
        value->reached |= ts_flow_is_given(flow, ts_gradient_tensor(v));
        value->live |= value->reached || ts_flow_is_result(flow, ts_value_tensor(v));
        value->whole |=
            !op || op->gives || op->on_host || (op->float32 | op->float64) & TS_OUTPUT ||
            flow->operands[ts_value_tensor(v)] >= 0 || flow->operands[ts_gradient_tensor(v)] >= 0;

        for (int i = 0; op && value->live && i < vertex->node.input_count; i++) {
            ts_flow_value *input = &flow->values[vertex->inputs[i]];
            input->live = true;
            input->uses++;
            input->reached |= value->reached && !(op->constants & TS_INPUT(i));
            input->whole |= !ts_use_is_plain(&vertex->node, i);
        }
    }
}

static void count_lookups(ts_flow *flow, const ts_vertex *vertex, unsigned gradients)
{
    const ts_node *node = &vertex->node;
    for (int i = 0; i < node->input_count; i++) {
        if (node->op->listed & TS_INPUT(i) ||
            ts_operand_dtype(node, TS_INPUT(i), false, flow->dtype) != TS_INT64)
            continue;
        flow->values[vertex->inputs[i]].lookups += 1 + ((gradients & ~node->op->listed) != 0);
        flow->values[vertex->adjoint_inputs[i]].lookups += (gradients & node->op->listed) != 0;
    }
}

static ts_status trace_gradients(ts_flow *flow)
{
    for (int64_t v = 0; v < flow->request->graph->count; v++) {
        const ts_vertex *vertex = ts_flow_vertex(flow, v);
        const ts_node *node = &vertex->node;
        if (!node->op)
            continue;
        unsigned gradients = 0;
        for (int i = 0; flow->values[v].reached && i < node->input_count; i++)
            if (flow->gradients[vertex->inputs[i]] ||
                ts_flow_is_result(flow, ts_gradient_tensor(vertex->inputs[i])))
                gradients |= TS_INPUT(i) & ~node->op->constants;
        flow->gradients[v] = (uint8_t)gradients;
        if (gradients && node->op->check_gradients)
            TS_TRY(node->op->check_gradients(node, gradients));
        if (flow->values[v].live && node->op->list)
            count_lookups(flow, vertex, gradients);
        /* Only a stage of one operation can use its adjoint. */
        flow->values[v].whole |= (gradients & node->op->listed) != 0;

        unsigned reads = gradients ? node->op->backward_reads(node, gradients) : 0;
        for (int i = 0; i < node->input_count; i++)
            flow->values[vertex->inputs[i]].read_back |= (reads & TS_INPUT(i)) != 0;
    }
    return TS_OK;
}

/* A value's *funnel* is the nearest value that all of its uses lead to, with nothing on the way
 * that has to exist whole. Funnels make a tree, whose root stands for the end of the graph. */
typedef struct branch {
    int32_t funnel; /* 0 until a use has been seen, since no value leads to the first */
    int32_t size;   /* of its subtree */
    int32_t end;    /* of the part of the order that is left for its children */
} branch;

static bool is_ordered(const ts_flow *flow, int64_t value)
{
    return flow->values[value].live && ts_flow_vertex(flow, value)->node.op;
}

static int32_t meet(const branch *tree, int32_t a, int32_t b)
{
    while (a != b)
        if (a < b)
            a = tree[a].funnel;
        else
            b = tree[b].funnel;
    return a;
}

static void find_funnels(ts_flow *flow, branch *tree, int32_t end)
{
    for (int32_t v = end - 1; v >= 0; v--) {
        if (!is_ordered(flow, v))
            continue;
        if (flow->values[v].whole)
            tree[v].funnel = end;
        flow->values[v].whole = tree[v].funnel == end;
        const ts_vertex *vertex = ts_flow_vertex(flow, v);
        for (int i = 0; i < vertex->node.input_count; i++) {
            int32_t *funnel = &tree[vertex->inputs[i]].funnel;
            if (!flow->values[vertex->inputs[i]].whole)
                *funnel = *funnel ? meet(tree, *funnel, v) : v;
        }
    }
}

/* Gives a value the last place that is left in its funnel's part of the order. */
static void take_place(ts_flow *flow, branch *tree, int32_t value)
{
    branch *funnel = &tree[tree[value].funnel];
    tree[value].end = flow->values[value].place = funnel->end - 1;
    funnel->end -= tree[value].size;
    flow->order[tree[value].end] = value;
}

/* A backward pass keeps its forward pass's order of stages, for which the shelves were sized. False
 * if it has a stage that the checkpoint lacks. */
static bool place_as_checkpoint(ts_flow *flow, branch *tree, int32_t end)
{
    const ts_checkpoint *checkpoint = flow->request->checkpoint;
    int32_t known = 0;
    for (int64_t i = 0; checkpoint && i < checkpoint->roots.count; i++)
        known += tree[checkpoint->roots.at[i].value].size;
    if (!checkpoint || known != tree[end].size)
        return false;
    for (int64_t i = checkpoint->roots.count - 1; i >= 0; i--)
        if (is_ordered(flow, checkpoint->roots.at[i].value))
            take_place(flow, tree, (int32_t)checkpoint->roots.at[i].value);
    return true;
}

static ts_status put_in_order(ts_flow *flow)
{
    int32_t end = (int32_t)flow->request->graph->count;
    branch *tree = ts_calloc((size_t)end + 1, sizeof *tree);
    if (!tree)
        return TS_ERR_MEMORY;
    find_funnels(flow, tree, end);
    for (int32_t v = 0; v < end; v++)
        if (is_ordered(flow, v))
            tree[tree[v].funnel].size += ++tree[v].size;

    flow->count = tree[end].end = tree[end].size;
    bool roots_placed = place_as_checkpoint(flow, tree, end);
    for (int32_t v = end - 1; v >= 0; v--) {
        if (!is_ordered(flow, v))
            continue;
        if (!roots_placed || tree[v].funnel != end)
            take_place(flow, tree, v);
        int32_t place = flow->values[v].place;
        const ts_vertex *vertex = ts_flow_vertex(flow, v);
        for (int i = 0; i < vertex->node.input_count; i++) {
            int32_t *last = &flow->values[vertex->inputs[i]].last_use;
            *last = (int32_t)ts_max(*last, place);
        }
    }
    ts_free(tree);
    return TS_OK;
}

ts_status ts_flow_trace(const ts_request *request, const ts_machine *machine, ts_flow *out)
{
    size_t count = (size_t)request->graph->count;
    *out = (ts_flow){ .request = request,
                      .machine = machine,
                      .dtype = machine->traits.half_tiles ? request->precision : TS_FLOAT32,
                      .tensors = ts_calloc(2 * count, sizeof *out->tensors),
                      .values = ts_calloc(count, sizeof *out->values),
                      .gradients = ts_calloc(count, sizeof *out->gradients),
                      .operands = ts_calloc(2 * count, sizeof *out->operands),
                      .order = ts_calloc(count, sizeof *out->order) };
    if (!out->tensors || !out->values || !out->gradients || !out->operands || !out->order)
        return TS_ERR_MEMORY;

    for (size_t tensor = 0; tensor < 2 * count; tensor++)
        out->operands[tensor] = -1;
    for (int i = 0; i < request->operand_count; i++)
        out->operands[request->operands[i].tensor] = i;
    for (int64_t i = 0; request->checkpoint && i < request->checkpoint->roots.count; i++)
        out->values[request->checkpoint->roots.at[i].value].whole = true;

    TS_TRY(check_size(request->graph));
    trace_uses(out);
    TS_TRY(trace_gradients(out));
    ts_flow_trace_spreads(out);
    ts_flow_trace_sizes(out);
    return put_in_order(out);
}

void ts_flow_release(ts_flow *flow)
{
    ts_free(flow->tensors);
    ts_free(flow->values);
    ts_free(flow->gradients);
    ts_free(flow->operands);
    ts_free(flow->order);
}
