/* Describing a graph, and binding memory to it. */
#include "api/graph.h"

#include <stdatomic.h>
#include <stdio.h>

#include "api/lowering.h"
#include "core/integer.h"
#include "tensor/tensor.h"

ts_status ts_graph_create(ts_graph **out)
{
    static _Atomic uint64_t graphs;
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_graph pointer");
    *out = ts_calloc(1, sizeof **out);
    if (!*out)
        return TS_ERR_MEMORY;
    (*out)->serial = ++graphs;
    return TS_OK;
}

void ts_graph_forget_lowering(ts_graph *graph)
{
    ts_lowering_release(graph->lowering);
    graph->lowering = NULL;
}

void ts_graph_destroy(ts_graph *graph)
{
    if (!graph)
        return;
    ts_graph_forget_lowering(graph);
    for (int64_t i = 0; i < graph->layers.count; i++) {
        ts_free(graph->layers.at[i].settings);
        ts_pairs_destroy(graph->layers.at[i].pairs);
    }
    ts_free(graph->layers.at);
    ts_free(graph);
}

ts_status ts_graph_check(const ts_graph *graph)
{
    return graph ? TS_OK
                 : ts_fail(TS_ERR_ARGUMENT, "graph is NULL; make one with ts_graph_create()");
}

ts_status ts_graph_check_value(const ts_graph *graph, const char *what, ts_value value)
{
    TS_TRY(ts_graph_check(graph));
    if (value == TS_VALUE_FAILED && graph->failure[0])
        return ts_fail(graph->failure_status, "%s", graph->failure);
    if (value < 1 || value > graph->layers.count)
        return ts_fail(
            TS_ERR_ARGUMENT,
            "%s is %d, which is not a value of this graph; pass one that it has returned", what,
            (int)value);
    return TS_OK;
}

static ts_value value_or_failure(ts_graph *graph, ts_status status, ts_value value)
{
    if (status == TS_OK)
        return value;
    if (graph) {
        graph->failure_status = status;
        snprintf(graph->failure, sizeof graph->failure, "%s", ts_error_message());
    }
    return TS_VALUE_FAILED;
}

static ts_status check_name(const char *name)
{
    if (!name || strnlen(name, TS_MAX_NAME_BYTES) < TS_MAX_NAME_BYTES)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the name that starts \"%.24s\" has %zu bytes; use at most %d bytes", name,
                   strlen(name), TS_MAX_NAME_BYTES - 1);
}

static void set_name(ts_layer *layer, ts_value value, const char *name)
{
    memset(layer->name, 0, sizeof layer->name);
    memcpy(layer->name, name ? name : "", name ? strlen(name) : 0);
    const char *kind = layer->kind ? layer->kind->name : "input";
    for (int i = 0; i < 2; i++) {
        const char *start = i ? "the gradient of " : "";
        if (name && name[0])
            snprintf(layer->titles[i], sizeof layer->titles[i], "%s%.24s \"%s\"", start, kind,
                     name);
        else
            snprintf(layer->titles[i], sizeof layer->titles[i], "%s%.24s (value %d)", start, kind,
                     (int)value);
    }
}

static ts_status append(ts_graph *graph, const ts_layer *layer, const char *name)
{
    if (graph->layers.count == TS_MAX_GRAPH_VALUES)
        return ts_fail(TS_ERR_ARGUMENT, "a graph holds at most %d values; split it",
                       TS_MAX_GRAPH_VALUES);
    TS_TRY_PUSH(graph->layers, *layer);
    if (layer->bound[0])
        ts_graph_forget_lowering(graph);
    set_name(ts_graph_layer(graph, (ts_value)graph->layers.count), (ts_value)graph->layers.count,
             name);
    return TS_OK;
}

static ts_value latest_or_failure(ts_graph *graph, ts_status status)
{
    return value_or_failure(graph, status, status == TS_OK ? (ts_value)graph->layers.count : 0);
}

/* Fills in the layer's memory, which is left alone after a failure. */
static ts_status read_tensors(ts_layer *layer, const ts_tensor *tensor, const ts_tensor *gradient)
{
    const ts_tensor *theirs[2] = { tensor, gradient };
    ts_tensor ours[2] = { 0 };
    for (int i = 0; i < 2; i++)
        if (theirs[i])
            TS_TRY(ts_tensor_read_part(layer->titles[i], theirs[i], &ours[i]));
    for (int i = 0; i < 2; i++) {
        layer->bound[i] = theirs[i] != NULL;
        layer->tensors[i] = ours[i];
    }
    return TS_OK;
}

static ts_status add_input(ts_graph *graph, const char *name, const ts_tensor *tensor,
                           const ts_tensor *gradient)
{
    TS_TRY(ts_graph_check(graph));
    TS_TRY(check_name(name));
    ts_layer layer = { 0 };
    set_name(&layer, (ts_value)graph->layers.count + 1, name);
    TS_TRY(read_tensors(&layer, tensor, gradient));
    return append(graph, &layer, name);
}

ts_value ts_graph_input(ts_graph *graph, const char *name)
{
    return latest_or_failure(graph, add_input(graph, name, NULL, NULL));
}

ts_value ts_graph_parameter(ts_graph *graph, const char *name, const ts_tensor *tensor,
                            const ts_tensor *gradient)
{
    ts_status status =
        tensor ? add_input(graph, name, tensor, gradient)
               : ts_fail(TS_ERR_ARGUMENT, "tensor is NULL; pass the parameter's memory");
    if (status == TS_OK)
        ts_graph_layer(graph, (ts_value)graph->layers.count)->is_parameter = true;
    return latest_or_failure(graph, status);
}

static ts_status check_operands(const ts_graph *graph, const ts_layer_kind *kind,
                                const ts_value *inputs, int count)
{
    for (int i = 0; i < count; i++) {
        if (inputs[i] == TS_VALUE_NONE && i < 32 && kind->optional >> i & 1)
            continue;
        char what[64];
        snprintf(what, sizeof what, "%.24s: operand %d", kind->name, i + 1);
        TS_TRY(ts_graph_check_value(graph, what, inputs[i]));
    }
    return ts_graph_check(graph);
}

static ts_status add_layer(ts_graph *graph, const ts_layer_kind *kind, const ts_value *inputs,
                           int count, const void *settings, size_t settings_bytes)
{
    size_t offset = (size_t)ts_round_up((int64_t)settings_bytes, sizeof *inputs);
    char *memory = ts_calloc(1, offset + (size_t)count * sizeof *inputs);
    if (!memory)
        return TS_ERR_MEMORY;
    if (settings_bytes)
        memcpy(memory, settings, settings_bytes);
    ts_layer layer = { .kind = kind,
                       .settings = memory,
                       .inputs = memcpy(memory + offset, inputs, (size_t)count * sizeof *inputs),
                       .input_count = count };
    ts_status status = append(graph, &layer, NULL);
    if (status != TS_OK)
        ts_free(memory);
    return status;
}

ts_value ts_graph_add_layer(ts_graph *graph, const ts_layer_kind *kind, ts_status checked,
                            const ts_value *inputs, int input_count, const void *settings,
                            size_t settings_bytes)
{
    ts_status status = check_operands(graph, kind, inputs, input_count);
    size_t length = strlen(kind->name);
    bool named =
        !strncmp(ts_error_message(), kind->name, length) && ts_error_message()[length] == ':';
    if (status == TS_OK && checked != TS_OK)
        status = named ? checked : ts_fail(checked, "%s: %s", kind->name, ts_error_message());
    if (status == TS_OK)
        status = add_layer(graph, kind, inputs, input_count, settings, settings_bytes);
    return latest_or_failure(graph, status);
}

ts_value ts_graph_by_rows(ts_graph *graph, ts_value value, int operands)
{
    if (value != TS_VALUE_FAILED)
        ts_graph_layer(graph, value)->row_operands = operands;
    return value;
}

ts_value ts_graph_name(ts_graph *graph, ts_value value, const char *name)
{
    ts_status status = ts_graph_check_value(graph, "value", value);
    if (status == TS_OK)
        status = check_name(name);
    if (status == TS_OK) {
        set_name(ts_graph_layer(graph, value), value, name);
        ts_graph_forget_lowering(graph);
    }
    return value_or_failure(graph, status, value);
}

ts_status ts_graph_bind(ts_graph *graph, ts_value value, const ts_tensor *tensor,
                        const ts_tensor *gradient)
{
    TS_TRY(ts_graph_check_value(graph, "value", value));
    ts_layer *layer = ts_graph_layer(graph, value);
    if (layer->pairs)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s holds pairs; take them away with ts_graph_bind_pairs() first",
                       layer->titles[0]);
    bool was_output = ts_layer_is_output(layer);
    bool was_bound = layer->bound[0];
    ts_shape before = ts_tensor_shape(&layer->tensors[0]);
    TS_TRY(read_tensors(layer, tensor, gradient));

    ts_shape after = ts_tensor_shape(&layer->tensors[0]);
    if (layer->kind ? was_output != ts_layer_is_output(layer)
                    : was_bound != layer->bound[0] || !ts_shape_equal(&before, &after)) {
        ts_graph_forget_lowering(graph);
        graph->retreats = 0;
    }
    return TS_OK;
}

ts_status ts_graph_shape(ts_graph *graph, ts_value value, int32_t *out_rank, int64_t *out_shape)
{
    TS_TRY(ts_graph_check_value(graph, "value", value));
    if (!out_rank || !out_shape)
        return ts_fail(TS_ERR_ARGUMENT, "%s is NULL; pass an address for the result",
                       out_rank ? "out_shape" : "out_rank");
    if (ts_graph_layer(graph, value)->pairs)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s holds pairs, which have no shape; use ts_pairs_describe()",
                       ts_graph_layer(graph, value)->titles[0]);
    ts_lowering *lowering = graph->lowering;
    bool known = lowering && ts_lowering_value(lowering, value) >= 0;
    if (!known)
        TS_TRY(ts_lowering_create(graph, false, value, &lowering));
    const ts_shape *shape = &lowering->dag.vertices[ts_lowering_value(lowering, value)].node.output;
    *out_rank = (int32_t)shape->rank;
    memcpy(out_shape, shape->size, (size_t)shape->rank * sizeof *out_shape);
    if (!known)
        ts_lowering_release(lowering);
    return TS_OK;
}
