#include "graph/dag.h"

#include <string.h>

#include "core/alloc.h"
#include "core/text.h"
#include "tensor/tensor.h"

static ts_status append(ts_dag *graph, const ts_vertex *vertex, int64_t *out)
{
    if (graph->count == TS_MAX_VALUES)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the graph's layers come to more than %d operations; split it",
                       TS_MAX_VALUES);
    TS_TRY(ts_reserve(&graph->vertices, &graph->capacity, graph->count + 1, sizeof *vertex));
    *out = graph->count++;
    ts_vertex *added = &graph->vertices[*out];
    *added = *vertex;
    ts_digest_add(&added->digest, &added->node, sizeof added->node);
    ts_digest_add(&graph->digest, &added->digest, sizeof added->digest);
    ts_digest_add(&graph->digest, added->inputs, sizeof added->inputs);
    return TS_OK;
}

ts_status ts_dag_input(ts_dag *graph, const ts_shape *shape, int64_t *out)
{
    return append(graph, &(ts_vertex){ .node.output = ts_shape_of(shape->rank, shape->size) }, out);
}

ts_status ts_dag_apply(ts_dag *graph, const ts_op *op, const void *parameters,
                       size_t parameter_bytes, const int64_t *inputs, int input_count, int64_t *out)
{
    ts_vertex vertex = { .node = { .op = op, .input_count = input_count, .weights = op->weights } };
    if (parameter_bytes > sizeof vertex.node.parameters || input_count > TS_MAX_INPUTS)
        return ts_fail(TS_ERR_INTERNAL,
                       "%s has %d inputs and %zu bytes of settings, but a node holds %d and %zu",
                       op->name, input_count, parameter_bytes, TS_MAX_INPUTS,
                       sizeof vertex.node.parameters);
    if (parameters)
        memcpy(vertex.node.parameters, parameters, parameter_bytes);
    for (int i = 0; i < input_count; i++) {
        vertex.inputs[i] = vertex.adjoint_inputs[i] = inputs[i];
        vertex.node.inputs[i] = graph->vertices[inputs[i]].node.output;
    }
    TS_TRY(op->infer(&vertex.node));
    vertex.node.output = ts_shape_of(vertex.node.output.rank, vertex.node.output.size);
    if (ts_shape_is_too_large(&vertex.node.output))
        return ts_fail(TS_ERR_ARGUMENT, "the result, %s, is past the limit of 2^48 elements",
                       ts_shape_label(&vertex.node.output).text);
    return append(graph, &vertex, out);
}

void ts_dag_redirect(ts_dag *graph, int64_t value, int input, int64_t other)
{
    graph->vertices[value].adjoint_inputs[input] = other;
    ts_digest_add(&graph->digest, (int64_t[]){ value, input, other }, 3 * sizeof(int64_t));
}

void ts_dag_pool(ts_dag *graph, int64_t value)
{
    graph->vertices[value].is_pooled = true;
    ts_digest_word(&graph->digest, ~(uint64_t)value);
}

void ts_dag_name(ts_dag *graph, int64_t value, const char name[TS_MAX_NAME_BYTES])
{
    memcpy(graph->vertices[value].name, name, TS_MAX_NAME_BYTES);
    ts_digest_word(&graph->digest, (uint64_t)value);
    ts_digest_add(&graph->digest, name, TS_MAX_NAME_BYTES);
}

void ts_dag_release(ts_dag *graph)
{
    ts_free(graph->vertices);
    *graph = (ts_dag){ 0 };
}
