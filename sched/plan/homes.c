#include "plan/homes.h"

#include <string.h>

#include "core/alloc.h"

static ts_box whole_box(const ts_homes *homes, int64_t tensor)
{
    return ts_box_whole(&ts_dag_vertex_of(homes->flow->request->graph, tensor)->node.output);
}

static ts_home own_home(const ts_request *request, int64_t tensor)
{
    const ts_node *node = &ts_dag_vertex_of(request->graph, tensor)->node;
    bool sum = ts_is_gradient(tensor) || (node->op && node->op->gives);
    ts_view view =
        ts_view_dense(NULL, sum ? TS_FLOAT32 : request->precision, &node->output, TS_CHANNELS_LAST);
    ts_home home = { .whole.block = -1, .storage = { .dtype = view.dtype, .aligned = true } };
    memcpy(home.storage.strides, view.strides, sizeof view.strides);
    return home;
}

static ts_home operand_home(const ts_homes *homes, int index)
{
    const ts_operand *operand = &homes->flow->request->operands[index];
    ts_box box = whole_box(homes, operand->tensor);
    ts_block block = { .offset = index,
                       .owner.device = operand->storage.on_device ? 0 : -1,
                       .tensor = (int32_t)operand->tensor,
                       .box = ts_builder_box(homes->builder, &box),
                       .space = TS_SPACE_OPERAND,
                       .dtype = (uint8_t)operand->storage.dtype };
    return (ts_home){ ts_builder_block(homes->builder, block), operand->storage,
                      !operand->is_result };
}

ts_status ts_homes_create(const ts_flow *flow, ts_builder *builder, ts_homes *out)
{
    const ts_request *request = flow->request;
    size_t tensors = 2 * (size_t)request->graph->count;
    *out =
        (ts_homes){ flow, builder, ts_calloc((size_t)request->operand_count, sizeof *out->operands),
                    ts_calloc(tensors, sizeof *out->own),
                    ts_calloc(tensors, sizeof *out->diverted) };
    if (!out->operands || !out->own || !out->diverted)
        return TS_ERR_MEMORY;

    for (int64_t tensor = 0; tensor < (int64_t)tensors; tensor++)
        out->own[tensor] = own_home(request, tensor);
    for (int i = 0; i < request->operand_count; i++) {
        const ts_operand *operand = &request->operands[i];
        out->operands[i] = operand_home(out, i);
        if (!ts_is_gradient(operand->tensor) || flow->values[operand->tensor / 2].contributions < 2)
            continue;
        ts_homes_hold_sums(out, operand->tensor);
        out->diverted[operand->tensor] |= !operand->is_result; /* an input is never written */
    }
    return builder->status;
}

void ts_homes_release(ts_homes *homes)
{
    ts_free(homes->operands);
    ts_free(homes->own);
    ts_free(homes->diverted);
}

ts_home *ts_homes_find(const ts_homes *homes, int64_t tensor)
{
    int operand = homes->flow->operands[tensor];
    return operand < 0 || homes->diverted[tensor] ? &homes->own[tensor] : &homes->operands[operand];
}

void ts_homes_occupy(ts_homes *homes, int64_t tensor, ts_home *home)
{
    ts_box box = whole_box(homes, tensor);
    if (home->whole.block < 0)
        home->whole =
            ts_builder_host_block(homes->builder, tensor, (ts_dtype)home->storage.dtype, &box);
}

void ts_homes_hold_sums(ts_homes *homes, int64_t tensor)
{
    if (ts_homes_find(homes, tensor)->storage.dtype != TS_FLOAT32)
        homes->diverted[tensor] = true;
}
