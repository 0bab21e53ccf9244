/* The entry points that plan and run a public graph. */
#include <inttypes.h>

#include "api/context.h"
#include "api/pass.h"
#include "api/sparse/index.h"
#include "api/sparse/order.h"
#include "api/teamwork.h"
#include "core/growable.h"

static ts_status check_dropout_seeds(const ts_graph *graph, const ts_pass_options *options)
{
    if (options->dropout_seed_count != graph->dropouts)
        return ts_fail(TS_ERR_ARGUMENT,
                       "options.dropout_seed_count is %" PRId64 ", but the graph has %" PRId64
                       " dropout layer%s; give a seed for each, or none",
                       options->dropout_seed_count, graph->dropouts,
                       graph->dropouts == 1 ? "" : "s");
    if (!options->dropout_seeds)
        return ts_fail(TS_ERR_ARGUMENT,
                       "options.dropout_seeds is NULL, but dropout_seed_count is %" PRId64
                       "; set both or neither",
                       options->dropout_seed_count);
    return TS_OK;
}

static ts_status read_options(const ts_graph *graph, const ts_pass_options *theirs,
                              ts_pass_options *out)
{
    TS_TRY(ts_growable_read("options", theirs, out, sizeof *out));
    if (!ts_dtype_is_result((ts_dtype)out->precision))
        return ts_fail(TS_ERR_ARGUMENT,
                       "options.precision is %d; use TS_FLOAT32, TS_FLOAT16 or TS_BFLOAT16",
                       (int)out->precision);
    if (out->dropout_seed_count != 0)
        return check_dropout_seeds(graph, out);
    out->dropout_seeds = NULL;
    return TS_OK;
}

static ts_status begin_with_bound_inputs(ts_pass_call *pass)
{
    ts_graph *graph = pass->graph;
    bool training = pass->options.training != 0;
    bool pools = ts_is_data_parallel(pass->context);
    if (graph->lowering && (graph->lowering->training != training || graph->pools != pools))
        ts_graph_forget_lowering(graph);
    graph->pools = pools;
    if (!graph->lowering)
        TS_TRY(ts_lowering_create(graph, training, TS_VALUE_NONE, &graph->lowering));
    return ts_pass_begin(pass, graph->lowering, NULL);
}

/* Layers that count over the ranks learn what the others have in this pass. */
static ts_status take_tallies(ts_pass_call *pass)
{
    TS_TRY(begin_with_bound_inputs(pass));
    ts_team *team = pass->context->team;
    const ts_tally *tallies = pass->lowering->tallies.at;
    int64_t count = pass->lowering->tallies.count;
    double *totals = ts_calloc((size_t)count, sizeof *totals);
    int64_t most[] = { count, -count };
    ts_status status = totals ? ts_team_max(team, most, 2) : TS_ERR_MEMORY;
    if (status == TS_OK && most[0] != -most[1])
        status =
            ts_fail(TS_ERR_ARGUMENT,
                    "one rank has %d synchronised normalisations, and another %d; give each the "
                    "same layers and mode, and at least one element",
                    (int)most[0], (int)-most[1]);
    for (int64_t i = 0; status == TS_OK && i < count; i++)
        totals[i] = (double)tallies[i].count;
    if (status == TS_OK)
        status = ts_team_sum(team, totals, TS_FLOAT64, count);

    bool changed = false;
    for (int64_t i = 0; status == TS_OK && i < count; i++) {
        ts_layer *layer = ts_graph_layer(pass->graph, tallies[i].layer);
        changed |= layer->pooled_count != (int64_t)totals[i];
        layer->pooled_count = (int64_t)totals[i];
    }
    if (changed)
        ts_graph_forget_lowering(pass->graph);
    ts_free(totals);
    return status;
}

/* Ranks that pool values while they measure must all measure, or none. */
static ts_status agree_on_measuring(ts_pass_call *pass)
{
    TS_TRY(begin_with_bound_inputs(pass));
    const ts_lowering *l = pass->lowering;
    int64_t lacks = false;
    for (int64_t i = 0; i < l->measures.count; i++)
        lacks |= !ts_graph_layer(pass->graph, l->measures.at[i].layer)->judged;
    TS_TRY(ts_team_max(pass->context->team, &lacks, 1));
    for (int64_t i = 0; lacks && i < l->measures.count; i++)
        ts_graph_layer(pass->graph, l->measures.at[i].layer)->judged = false;
    return TS_OK;
}

/* Measure first, then plan. */
static ts_status measure(ts_pass_call *pass)
{
    TS_TRY(begin_with_bound_inputs(pass));
    if (pass->plan_only || pass->lowering->measures.count == 0)
        return TS_OK;
    TS_TRY(ts_pass_add_side_results(pass, true));
    ts_errand errand = ts_pass_errand(pass);
    errand.reporting = TS_REPORT_STAYS;
    if (pass->arguments.count > pass->first_own) {
        TS_TRY(ts_call(pass->context, &errand));
        TS_TRY(ts_pass_settle(pass));
    }
    return TS_OK;
}

static ts_status start_tape(const ts_pass_call *pass, ts_tape **out)
{
    ts_tape *tape = *out = ts_calloc(1, sizeof *tape);
    if (!tape)
        return TS_ERR_MEMORY;
    ts_tape_attach(pass->context, tape);
    tape->options = pass->options;
    tape->lowering = pass->graph->lowering;
    tape->lowering->references++;
    for (int64_t i = 0; i < tape->lowering->inputs.count; i++)
        TS_TRY_PUSH(tape->inputs, pass->arguments.at[i].memory);
    for (int64_t i = 0; i < pass->options.dropout_seed_count; i++)
        TS_TRY_PUSH(tape->dropout_seeds, pass->options.dropout_seeds[i]);
    tape->options.dropout_seeds = tape->dropout_seeds.at;
    return TS_OK;
}

/* *out_tape may be set after a failure too. */
static ts_status try_forward(ts_pass_call *pass, ts_tape **out_tape)
{
    TS_TRY(begin_with_bound_inputs(pass));
    TS_TRY(ts_pass_add_outputs(pass));
    if (out_tape) {
        TS_TRY(ts_pass_add_gradients(pass));
        TS_TRY(start_tape(pass, out_tape));
    }
    TS_TRY(ts_pass_add_side_results(pass, false));
    ts_errand errand = ts_pass_errand(pass);
    errand.tape = out_tape ? *out_tape : NULL;
    errand.defers = out_tape != NULL;
    TS_TRY(ts_call(pass->context, &errand));
    /* A rank that has worked alone may not update its statistics before all have succeeded. */
    if (errand.teamwork == TS_WORK_ALONE)
        TS_TRY(ts_team_meet(pass->context->team, NULL, 0));
    return pass->plan_only ? TS_OK : ts_pass_settle(pass);
}

static ts_status forward(ts_pass_call *pass, ts_tape **out_tape)
{
    ts_graph *graph = pass->graph;
    ts_team *team = pass->context->team;
    if (ts_is_data_parallel(pass->context))
        TS_TRY(take_tallies(pass));
    ts_order_begin_pass(graph, pass->context, out_tape != NULL);
    if (team)
        TS_TRY(agree_on_measuring(pass));
    TS_TRY(measure(pass));
    TS_TRY(ts_team_meet(team, NULL, 0));
    for (;; graph->retreats++) {
        ts_status status = ts_team_conclude(team, try_forward(pass, out_tape));
        if (status == TS_OK)
            return TS_OK;
        if (out_tape) {
            ts_tape_destroy(*out_tape);
            *out_tape = NULL;
        }
        int64_t retreats = graph->lowering && graph->lowering->can_retreat;
        if (status == TS_ERR_MEMORY)
            TS_TRY(ts_team_max(team, &retreats, 1));
        retreats &= status == TS_ERR_MEMORY;
        if (retreats || graph->retreats > 0)
            ts_graph_forget_lowering(graph);
        if (!retreats) {
            graph->retreats = 0;
            return status;
        }
    }
}

static ts_status backward(ts_pass_call *pass, ts_tape *tape, ts_reporting reporting)
{
    TS_TRY(ts_pass_begin(pass, tape->lowering, tape));
    TS_TRY(ts_pass_add_gradients(pass));
    ts_errand errand = ts_pass_errand(pass);
    errand.tape = tape;
    errand.reporting = reporting;
    return ts_call(pass->context, &errand);
}

/* Whether a gradient is bound to an output, or with `outputs` false to an input. */
static bool has_gradient(const ts_graph *graph, bool outputs)
{
    for (const ts_layer *l = graph->layers.at; l < graph->layers.at + graph->layers.count; l++)
        if (l->bound[1] && (l->kind != NULL) == outputs)
            return true;
    return false;
}

static ts_status check_pairs(const ts_graph *graph)
{
    for (const ts_layer *l = graph->layers.at; l < graph->layers.at + graph->layers.count; l++)
        if (l->pairs)
            TS_TRY(ts_voxels_check(l->pairs->inputs, "the graph's pairs", true));
    return TS_OK;
}

static ts_status close_pass(ts_pass_call *pass, ts_status status)
{
    ts_pass_release(pass);
    return ts_teamwork_finish(pass->context, status);
}

static ts_status open_pass(ts_context *context, ts_graph *graph, const ts_pass_options *options,
                           ts_pass_call *out)
{
    *out = (ts_pass_call){ .context = context, .graph = graph };
    ts_status status = ts_graph_check(graph);
    if (status == TS_OK)
        status = read_options(graph, options, &out->options);
    if (status != TS_OK && !context)
        return status;
    TS_TRY(ts_context_claim(context));
    out->plan_only = context->settings.options.plan_only;
    if (status == TS_OK)
        status = check_pairs(graph);
    return status == TS_OK ? TS_OK : close_pass(out, status);
}

ts_status ts_graph_plan(ts_context *context, ts_graph *graph, const ts_pass_options *options)
{
    ts_pass_call pass;
    TS_TRY(open_pass(context, graph, options, &pass));
    pass.plan_only = true;
    ts_tape *tape = NULL;
    ts_status status = forward(&pass, has_gradient(graph, true) ? &tape : NULL);
    if (status == TS_OK && tape)
        status = backward(&pass, tape, TS_REPORT_ADDS);
    ts_tape_destroy(tape);
    return close_pass(&pass, status);
}

ts_status ts_graph_forward(ts_context *context, ts_graph *graph, const ts_pass_options *options,
                           ts_tape **out_tape)
{
    if (out_tape)
        *out_tape = NULL;
    ts_pass_call pass;
    TS_TRY(open_pass(context, graph, options, &pass));
    ts_status status = close_pass(&pass, forward(&pass, out_tape));
    if (status != TS_OK && out_tape) {
        ts_tape_destroy(*out_tape);
        *out_tape = NULL;
    }
    return status;
}

static ts_status check_tape(const ts_context *context, const ts_graph *graph, const ts_tape *tape)
{
    if (!tape)
        return ts_fail(TS_ERR_ARGUMENT, "tape is NULL; get one from ts_graph_forward()");
    if (tape->context != context || tape->lowering->graph != graph->serial)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the tape is from another %s; pass the one that its forward pass had",
                       tape->context != context ? "context" : "graph");
    if (!has_gradient(graph, true))
        return ts_fail(
            TS_ERR_ARGUMENT,
            "no output has a gradient; give one with ts_graph_bind(), such as a 1 for a loss");
    return TS_OK;
}

ts_status ts_graph_backward(ts_context *context, ts_graph *graph, ts_tape *tape)
{
    ts_pass_call pass;
    TS_TRY(open_pass(context, graph, NULL, &pass));
    ts_status status = check_tape(context, graph, tape);
    if (status == TS_OK) {
        pass.options = tape->options;
        status = backward(&pass, tape, TS_REPORT_REPLACES);
    }
    if (status == TS_OK && ts_is_data_parallel(context))
        status = ts_pass_sum_parameters(&pass);
    return close_pass(&pass, status);
}
