#include "graph/graph.h"

#include <string.h>

#include "core/alloc.h"

static ts_status append(ts_graph *graph, const ts_vertex *vertex, int64_t *out)
{
    if (graph->count == TS_MAX_VALUES)
        return ts_fail(TS_ERR_ARGUMENT, "a graph holds at most %d values; split it", TS_MAX_VALUES);
    TS_TRY(ts_reserve(&graph->vertices, &graph->capacity, graph->count + 1, sizeof *vertex));
    *out = graph->count++;
    graph->vertices[*out] = *vertex;
    return TS_OK;
}

ts_status ts_graph_input(ts_graph *graph, const ts_shape *shape, int64_t *out)
{
    return append(graph, &(ts_vertex){ .node.output = ts_shape_of(shape->rank, shape->size) }, out);
}

ts_status ts_graph_apply(ts_graph *graph, const ts_op *op, const void *parameters,
                         size_t parameter_bytes, const int64_t *inputs, int input_count,
                         int64_t *out)
{
    ts_vertex vertex = { .node = { .op = op, .input_count = input_count } };
    if (parameters)
        memcpy(vertex.node.parameters, parameters, parameter_bytes);
    for (int i = 0; i < input_count; i++) {
        vertex.inputs[i] = inputs[i];
        vertex.node.inputs[i] = graph->vertices[inputs[i]].node.output;
    }
    TS_TRY(op->infer(&vertex.node));
    return append(graph, &vertex, out);
}

void ts_graph_release(ts_graph *graph)
{
    ts_free(graph->vertices);
    *graph = (ts_graph){ 0 };
}
