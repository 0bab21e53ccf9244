#include "api/pass.h"

#include "api/tape.h"
#include "api/teamwork.h"
#include "core/integer.h"
#include "host/copy.h"
#include "ops/identity/identity.h"
#include "tensor/tensor.h"

static ts_status add(ts_pass_call *pass, const char *name, int64_t tensor, bool is_result,
                     const ts_tensor *memory)
{
    TS_TRY_PUSH(pass->arguments, (ts_argument){ name, tensor, is_result, *memory });
    return TS_OK;
}

ts_status ts_pass_begin(ts_pass_call *pass, const ts_lowering *lowering, const ts_tape *tape)
{
    pass->lowering = lowering;
    pass->arguments.count = 0;
    for (int64_t i = 0; i < lowering->inputs.count; i++) {
        ts_value value = lowering->inputs.at[i];
        const ts_layer *layer = ts_graph_layer(pass->graph, value);
        TS_TRY(add(pass, layer->titles[0], ts_value_tensor(lowering->values.at[value]), false,
                   tape ? &tape->inputs.at[i] : &layer->tensors[0]));
    }
    for (int64_t i = 0; i < lowering->constants.count; i++) {
        const ts_constant *constant = &lowering->constants.at[i];
        if (!pass->plan_only && !constant->memory.data)
            return ts_fail(TS_ERR_ARGUMENT, "the graph has pairs that were only planned; make them "
                                            "with a context that does not have plan_only");
        TS_TRY(add(pass, "a table of pairs", ts_value_tensor(constant->value), false,
                   &constant->memory));
    }
    return TS_OK;
}

ts_status ts_pass_add_outputs(ts_pass_call *pass)
{
    int64_t before = pass->arguments.count;
    for (ts_value v = 1; v <= pass->graph->layers.count; v++) {
        const ts_layer *layer = ts_graph_layer(pass->graph, v);
        if (layer->kind && layer->bound[0])
            TS_TRY(add(pass, layer->titles[0], ts_value_tensor(pass->lowering->values.at[v]), true,
                       &layer->tensors[0]));
    }
    if (pass->arguments.count > before)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the graph has no output; give a computed value a tensor with ts_graph_bind()");
}

ts_status ts_pass_add_gradients(ts_pass_call *pass)
{
    for (ts_value v = 1; v <= pass->graph->layers.count; v++) {
        const ts_layer *layer = ts_graph_layer(pass->graph, v);
        if (!layer->bound[1])
            continue;
        if (!ts_lowering_binds(pass->lowering, v))
            return ts_fail(TS_ERR_ARGUMENT,
                           "%s is bound, but the value had no tensor in the forward pass; bind it "
                           "before that",
                           layer->titles[1]);
        TS_TRY(add(pass, layer->titles[1], ts_gradient_tensor(pass->lowering->values.at[v]),
                   !layer->kind, &layer->tensors[1]));
    }
    return TS_OK;
}

ts_status ts_pass_sum_parameters(ts_pass_call *pass)
{
    pass->arguments.count = 0;
    for (ts_value v = 1; v <= pass->graph->layers.count; v++) {
        const ts_layer *layer = ts_graph_layer(pass->graph, v);
        if (layer->is_parameter && layer->bound[1])
            TS_TRY(add(pass, layer->titles[1], 0, true, &layer->tensors[1]));
    }
    return ts_teamwork_sum(pass->context, pass->arguments.at, (int)pass->arguments.count);
}

static const ts_shape *shape_of(const ts_pass_call *pass, int64_t value)
{
    return &pass->lowering->dag.vertices[value].node.output;
}

static bool is_taken_beforehand(const ts_pass_call *pass, const ts_measure *measure)
{
    return measure->is_direct || !ts_graph_layer(pass->graph, measure->layer)->judged;
}

static ts_status add_own_result(ts_pass_call *pass, int64_t value, int64_t *used)
{
    const ts_shape *shape = shape_of(pass, value);
    ts_tensor memory = TS_TENSOR_INIT;
    TS_TRY(ts_tensor_describe(pass->scratch ? pass->scratch + *used : NULL, TS_FLOAT32,
                              (int32_t)shape->rank, shape->size, TS_CHANNELS_FIRST, &memory));
    *used += ts_round_up(ts_shape_volume(shape), TS_SLOT_ALIGNMENT / sizeof(float));
    return add(pass, "a statistic", ts_value_tensor(value), true, &memory);
}

static ts_status add_own_results(ts_pass_call *pass, bool beforehand, int64_t *used)
{
    const ts_lowering *l = pass->lowering;
    for (const ts_measure *m = l->measures.at; m < l->measures.at + l->measures.count; m++)
        if (beforehand ? is_taken_beforehand(pass, m) : !m->is_direct)
            TS_TRY(add_own_result(pass, m->value, used));
    for (int64_t i = 0; !beforehand && i < l->updates.count; i++) {
        const ts_layer *input = ts_graph_layer(pass->graph, l->updates.at[i].input);
        if (input->tensors[0].part.is_part)
            return ts_fail(TS_ERR_ARGUMENT,
                           "%s is a part; give every rank the whole of a running statistic",
                           input->titles[0]);
        TS_TRY(ts_tensor_check_result(input->titles[0], &input->tensors[0]));
        TS_TRY(add_own_result(pass, l->updates.at[i].value, used));
    }
    return TS_OK;
}

ts_status ts_pass_add_side_results(ts_pass_call *pass, bool beforehand)
{
    /* Once to learn their size, and again with their memory. */
    ts_free(pass->scratch);
    pass->scratch = NULL;
    pass->first_own = pass->arguments.count;
    int64_t used = 0;
    TS_TRY(add_own_results(pass, beforehand, &used));
    if (pass->plan_only || pass->arguments.count == pass->first_own)
        return TS_OK;
    pass->scratch = ts_calloc((size_t)used, sizeof *pass->scratch);
    if (!pass->scratch)
        return TS_ERR_MEMORY;
    pass->arguments.count = pass->first_own;
    used = 0;
    return add_own_results(pass, beforehand, &used);
}

ts_errand ts_pass_errand(const ts_pass_call *pass)
{
    return (ts_errand){ .graph = &pass->lowering->dag,
                        .arguments = pass->arguments.at,
                        .count = (int)pass->arguments.count,
                        .precision = (ts_dtype)pass->options.precision,
                        .seed = pass->options.seed,
                        .dropout_seeds = pass->options.dropout_seeds,
                        .dropout_seed_count = pass->options.dropout_seed_count,
                        .plan_only = pass->plan_only,
                        .teamwork = ts_teamwork_of(pass->context, &pass->lowering->dag) };
}

/* Statistics on a GPU are written by one call, whose graph only copies. */
static ts_status list_copies(ts_pass_call *pass, const ts_argument *fresh, ts_dag *dag,
                             ts_argument *out, int *count)
{
    for (int64_t i = 0; i < pass->lowering->updates.count; i++) {
        const ts_layer *input = ts_graph_layer(pass->graph, pass->lowering->updates.at[i].input);
        if (input->tensors[0].memory == TS_MEMORY_HOST)
            continue;
        ts_shape shape = ts_tensor_shape(&fresh[i].memory);
        int64_t from;
        int64_t to;
        TS_TRY(ts_dag_input(dag, &shape, &from));
        TS_TRY(ts_dag_apply(dag, &ts_identity_op, NULL, 0, &from, 1, &to));
        out[(*count)++] =
            (ts_argument){ fresh[i].name, ts_value_tensor(from), false, fresh[i].memory };
        out[(*count)++] =
            (ts_argument){ input->titles[0], ts_value_tensor(to), true, input->tensors[0] };
    }
    return TS_OK;
}

static ts_status apply_updates(ts_pass_call *pass, const ts_argument *fresh)
{
    const ts_lowering *l = pass->lowering;
    ts_dag dag = { 0 };
    ts_argument *copies = ts_calloc(2 * (size_t)l->updates.count, sizeof *copies);
    ts_errand errand = { .graph = &dag, .arguments = copies, .reporting = TS_REPORT_STAYS };
    ts_status status =
        copies ? list_copies(pass, fresh, &dag, copies, &errand.count) : TS_ERR_MEMORY;
    if (status == TS_OK && errand.count > 0)
        status = ts_call(pass->context, &errand);
    ts_free(copies);
    ts_dag_release(&dag);

    for (int64_t i = 0; status == TS_OK && i < l->updates.count; i++) {
        const ts_tensor *target = &ts_graph_layer(pass->graph, l->updates.at[i].input)->tensors[0];
        if (target->memory == TS_MEMORY_HOST)
            ts_host_copy(
                &(ts_copy){ TS_COPY_SET, ts_tensor_view(target), ts_tensor_view(&fresh[i].memory) },
                1);
    }
    return status;
}

ts_status ts_pass_settle(ts_pass_call *pass)
{
    const ts_lowering *l = pass->lowering;
    const ts_argument *own = pass->arguments.at + pass->first_own;
    const ts_argument *end = pass->arguments.at + pass->arguments.count;
    bool changed = false;
    for (const ts_measure *m = l->measures.at; m < l->measures.at + l->measures.count; m++) {
        if (own == end || own->tensor != ts_value_tensor(m->value))
            continue;
        ts_layer *layer = ts_graph_layer(pass->graph, m->layer);
        int64_t judgement =
            m->judge((own++)->memory.data, ts_shape_volume(shape_of(pass, m->value)));
        changed |= !layer->judged || judgement != layer->judgement;
        layer->judged = true;
        layer->judgement = judgement;
    }
    ts_status status = own < end ? apply_updates(pass, own) : TS_OK;
    if (changed)
        ts_graph_forget_lowering(pass->graph);
    return status;
}

void ts_pass_release(ts_pass_call *pass)
{
    ts_free(pass->arguments.at);
    ts_free(pass->scratch);
}
