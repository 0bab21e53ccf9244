/* Stages are the longest runs of operations that can be fused and still fit. The backward pass
 * recomputes inside a stage; what passes between stages is kept whole in the host tier. */
#include "plan/planner.h"

#include <stdio.h>

#include "core/alloc.h"
#include "core/text.h"
#include "plan/homes.h"
#include "plan/search.h"

/* One way to run a stage. */
typedef struct option {
    ts_stage_problem problem;
    ts_home *sources[TS_MAX_BUFFERS], *sinks[TS_MAX_BUFFERS];
    ts_tiling tiling;
} option;

typedef struct planner {
    const ts_dag *graph;
    const ts_machine *machine;
    ts_dtype dtype;
    ts_flow flow;
    ts_homes homes;
    ts_builder builder;
    TS_ARRAY(ts_stage) stages;
    bool *needed; /* by value: a later stage loads it */
    option options[3];

    /* The stage that is furthest over the budget. Planning goes on past the first, so that the
     * budget that is named will do for them all. */
    int64_t shortfall_bytes;
    char shortfall[TS_MESSAGE_BYTES];
} planner;

static ts_program *program_of(planner *p, int index)
{
    return &p->options[index].problem.program;
}

static void find_homes(const planner *p, option *o)
{
    const ts_program *program = &o->problem.program;
    for (int b = 0; b < program->buffer_count; b++) {
        const ts_buffer *buffer = &program->buffers[b];
        ts_home *home = ts_homes_find(&p->homes, buffer->tensor);
        o->sources[b] = buffer->loaded ? home : NULL;
        o->sinks[b] = buffer->stored ? home : NULL;
        o->problem.sink_is_shared[b] = buffer->stored && ts_is_gradient(buffer->tensor) &&
                                       p->flow.values[buffer->tensor / 2].contributions > 1;
    }
}

static void note_storage(const planner *p, option *o)
{
    o->problem.machine = p->machine;
    for (int b = 0; b < o->problem.program.buffer_count; b++) {
        o->problem.sources[b] = o->sources[b] ? o->sources[b]->storage : (ts_storage){ 0 };
        o->problem.sinks[b] = o->sinks[b] ? o->sinks[b]->storage : (ts_storage){ 0 };
    }
}

static ts_status tile(const planner *p, option *o)
{
    find_homes(p, o);
    note_storage(p, o);
    return ts_search_tiling(&o->problem, &o->tiling);
}

static bool fits(const planner *p, const option *o)
{
    return o->tiling.arena_bytes <= p->machine->budget_bytes;
}

/* For a way that has another to fall back on, being past the limits is just not fitting. */
static ts_status try_tiling(const planner *p, option *o, bool *possible)
{
    ts_status status = tile(p, o);
    *possible = status == TS_OK && fits(p, o);
    return status == TS_ERR_ARGUMENT ? TS_OK : status;
}

static void note_shortfall(planner *p, const option *o)
{
    const int64_t *bytes = o->tiling.bytes_by_tag;
    if (o->tiling.arena_bytes <= p->shortfall_bytes)
        return;
    p->shortfall_bytes = o->tiling.arena_bytes;
    snprintf(
        p->shortfall, sizeof p->shortfall,
        "%.100s does not fit on %.24s: its smallest tile needs %.16s (weights %.16s, workspace "
        "%.16s, data %.16s), but the budget is %.16s. Raise the device budget to at least "
        "%.16s.",
        o->problem.program.name, p->machine->name, ts_budget_label(p->shortfall_bytes).text,
        ts_bytes_label(bytes[TS_TAG_WEIGHTS]).text, ts_bytes_label(bytes[TS_TAG_WORKSPACE]).text,
        ts_bytes_label(bytes[TS_TAG_TILES]).text, ts_bytes_label(p->machine->budget_bytes).text,
        ts_budget_label(p->shortfall_bytes).text);
}

static ts_status commit(planner *p, option *o)
{
    const ts_program *program = &o->problem.program;
    for (int b = 0; b < program->buffer_count; b++) {
        int64_t tensor = program->buffers[b].tensor;
        if (o->sinks[b] && o->tiling.placements[b].adds) {
            ts_homes_hold_sums(&p->homes, tensor);
            o->sinks[b] = ts_homes_find(&p->homes, tensor);
        }
        if (o->sinks[b])
            ts_homes_occupy(&p->homes, tensor, o->sinks[b]);
    }
    note_storage(p, o);
    if (!fits(p, o))
        note_shortfall(p, o);
    if (p->shortfall_bytes)
        return TS_OK;
    return ts_stage_emit(&p->builder, &o->problem, &o->tiling, o->sources, o->sinks);
}

static ts_status add_stage(planner *p, option *o)
{
    TS_TRY(tile(p, o));
    return commit(p, o);
}

static int64_t root_of(const ts_stage *stage)
{
    return stage->values[stage->count - 1];
}

static bool runs_backward(const planner *p, const ts_stage *stage)
{
    return ts_flow_gradients(&p->flow, root_of(stage)) != 0;
}

static ts_status can_run_fused(planner *p, const ts_stage *stage, bool *possible)
{
    *possible = ts_flow_can_fuse(&p->flow, stage);
    if (*possible) {
        ts_program_forward(p->graph, stage, p->dtype, program_of(p, 0));
        TS_TRY(try_tiling(p, &p->options[0], possible));
    }
    if (*possible && runs_backward(p, stage)) {
        ts_program_backward(p->graph, stage, p->flow.wanted, 0, p->dtype, program_of(p, 0));
        TS_TRY(try_tiling(p, &p->options[0], possible));
    }
    return TS_OK;
}

static ts_status choose_stages(planner *p)
{
    for (int64_t first = 0; first < p->graph->count;) {
        ts_stage stage = { 0 };
        for (int64_t v = first; v < p->graph->count && stage.count < TS_MAX_STAGE_NODES; v++)
            if (p->graph->vertices[v].node.op)
                stage.values[stage.count++] = v;
        if (stage.count == 0)
            break;
        for (bool possible = false; stage.count > 1 && !possible; stage.count -= !possible)
            TS_TRY(can_run_fused(p, &stage, &possible));

        TS_TRY(ts_reserve(&p->stages.at, &p->stages.capacity, p->stages.count + 1, sizeof stage));
        p->stages.at[p->stages.count++] = stage;
        first = root_of(&stage) + 1;
    }
    return TS_OK;
}

static void need_loads(planner *p, const ts_program *program)
{
    for (const ts_buffer *b = program->buffers; b < program->buffers + program->buffer_count; b++)
        if (b->loaded && !ts_is_gradient(b->tensor))
            p->needed[b->tensor / 2] = true;
}

static bool runs_forward(const planner *p, const ts_stage *stage)
{
    int64_t tensor = ts_value_tensor(root_of(stage));
    return ts_flow_is_result(&p->flow, tensor) ||
           (p->needed[root_of(stage)] && p->flow.operands[tensor] < 0);
}

static ts_status add_forward_pass(planner *p)
{
    ts_program *program = program_of(p, 0);
    for (int64_t s = p->stages.count - 1; s >= 0; s--) {
        if (runs_backward(p, &p->stages.at[s])) {
            ts_program_backward(p->graph, &p->stages.at[s], p->flow.wanted, 0, p->dtype, program);
            need_loads(p, program);
        }
        if (runs_forward(p, &p->stages.at[s])) {
            ts_program_forward(p->graph, &p->stages.at[s], p->dtype, program);
            need_loads(p, program);
        }
    }
    for (int64_t s = 0; s < p->stages.count; s++)
        if (runs_forward(p, &p->stages.at[s])) {
            ts_program_forward(p->graph, &p->stages.at[s], p->dtype, program);
            TS_TRY(add_stage(p, &p->options[0]));
        }
    return TS_OK;
}

/* One operation with an adjoint never adds halos. Its gradients come from one pass over the
 * output's gradient where tiles need not overlap, and otherwise from two, whichever is faster. */
static ts_status add_single_backward(planner *p, const ts_stage *stage)
{
    option *together = &p->options[0];
    option *input = &p->options[1];
    option *weights = &p->options[2];
    ts_program *program = &together->problem.program;
    int input_gradient =
        program->launches[program->launch_count - 1].buffers[TS_SLOT_INPUT_GRADIENTS];
    program->buffers[input_gradient].disjoint_only = true;
    bool possible;
    TS_TRY(try_tiling(p, together, &possible));

    ts_program_adjoint(p->graph, root_of(stage), p->dtype, &input->problem.program);
    TS_TRY(tile(p, input));
    bool has_weights = ts_flow_gradients(&p->flow, root_of(stage)) != TS_INPUT(0);
    if (has_weights) {
        ts_program_backward(p->graph, stage, p->flow.wanted, TS_INPUT(0), p->dtype,
                            &weights->problem.program);
        TS_TRY(tile(p, weights));
    }

    double apart = input->tiling.seconds + (has_weights ? weights->tiling.seconds : 0);
    bool fit_apart = fits(p, input) && (!has_weights || fits(p, weights));
    if (possible && (!fit_apart || together->tiling.seconds <= apart))
        return commit(p, together);
    TS_TRY(commit(p, input));
    return has_weights ? commit(p, weights) : TS_OK;
}

static ts_status add_backward_pass(planner *p)
{
    for (int64_t s = p->stages.count - 1; s >= 0; s--) {
        const ts_stage *stage = &p->stages.at[s];
        if (!runs_backward(p, stage))
            continue;
        ts_program_backward(p->graph, stage, p->flow.wanted, 0, p->dtype, program_of(p, 0));
        if (stage->count == 1 && p->graph->vertices[root_of(stage)].node.op->adjoint &&
            ts_flow_gradients(&p->flow, root_of(stage)) & TS_INPUT(0))
            TS_TRY(add_single_backward(p, stage));
        else
            TS_TRY(add_stage(p, &p->options[0]));
    }
    return TS_OK;
}

static ts_status add_copy(planner *p, int64_t tensor, ts_home *from, ts_home *to)
{
    ts_homes_occupy(&p->homes, tensor, to);
    if (!from->storage.on_device && !to->storage.on_device) {
        ts_stage_copy_on_host(&p->builder, from, to);
        return p->builder.status;
    }
    option *o = &p->options[0];
    ts_program_copy(p->graph, tensor, &o->problem.program);
    o->sources[0] = from;
    o->sinks[0] = to;
    o->problem.sink_is_shared[0] = false;
    note_storage(p, o);
    TS_TRY(ts_search_tiling(&o->problem, &o->tiling));
    return commit(p, o);
}

static ts_status add_passes(planner *p)
{
    const ts_request *request = p->flow.request;
    TS_TRY(choose_stages(p));
    TS_TRY(add_forward_pass(p));
    for (int i = 0; i < request->operand_count; i++) {
        int64_t tensor = request->operands[i].tensor;
        if (!request->operands[i].is_result && p->homes.diverted[tensor])
            TS_TRY(add_copy(p, tensor, &p->homes.operands[i], &p->homes.own[tensor]));
    }
    TS_TRY(add_backward_pass(p));
    for (int i = 0; i < request->operand_count; i++) {
        int64_t tensor = request->operands[i].tensor;
        if (request->operands[i].is_result && p->homes.diverted[tensor])
            TS_TRY(add_copy(p, tensor, &p->homes.own[tensor], &p->homes.operands[i]));
        else if (!p->homes.operands[i].written) /* a gradient that nothing flows to */
            ts_stage_clear(&p->builder, &p->homes.operands[i]);
    }
    if (p->shortfall_bytes)
        return ts_fail(TS_ERR_MEMORY, "%s", p->shortfall);
    return p->builder.status;
}

static ts_status make_plan(planner *p, const ts_request *request)
{
    p->builder.plan = ts_calloc(1, sizeof *p->builder.plan);
    p->needed = ts_calloc((size_t)p->graph->count, sizeof *p->needed);
    if (!p->builder.plan || !p->needed)
        return TS_ERR_MEMORY;
    TS_TRY(ts_flow_trace(request, &p->flow));
    TS_TRY(ts_homes_create(&p->flow, &p->builder, &p->homes));
    return add_passes(p);
}

ts_status ts_plan_create(const ts_request *request, const ts_machine *machine, ts_plan **out)
{
    *out = NULL;
    planner *p = ts_calloc(1, sizeof *p);
    if (!p)
        return TS_ERR_MEMORY;
    p->graph = request->graph;
    p->machine = machine;
    p->dtype = machine->traits.half_tiles ? request->precision : TS_FLOAT32;

    ts_status status = make_plan(p, request);
    if (status == TS_OK)
        *out = p->builder.plan;
    else
        ts_plan_destroy(p->builder.plan);
    ts_builder_release(&p->builder);
    ts_homes_release(&p->homes);
    ts_flow_release(&p->flow);
    ts_free(p->stages.at);
    ts_free(p->needed);
    ts_free(p);
    return status;
}
