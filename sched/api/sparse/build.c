#include "api/sparse/build.h"

#include <string.h>

#include "api/context.h"
#include "api/teamwork.h"

ts_status ts_build_open(ts_context *context, ts_build *out)
{
    TS_TRY(ts_context_claim(context));
    *out = (ts_build){ .context = context, .plan_only = context->settings.options.plan_only };
    /* The other half is for features, staging and plans. */
    ts_budget stated = context->settings.options.host_budget;
    int64_t budget =
        stated.bytes ? ts_budget_resolve(stated, 0) : ts_context_host_memory(context).budget_bytes;
    out->host_room = (budget - ts_tapes_host_bytes(context, NULL)) / 2;
    return TS_OK;
}

ts_status ts_build_open_together(ts_context *context, ts_build *out)
{
    TS_TRY(ts_build_open(context, out));
    out->team = ts_is_data_parallel(context) ? NULL : context->team;
    return TS_OK;
}

static void forget_graph(ts_build *build)
{
    ts_dag_release(&build->dag);
    build->count = 0;
}

static void release_passing(ts_build *build)
{
    for (int i = 0; i < TS_COUNT(build->passing); i++)
        ts_stash_release(&build->passing[i]);
}

ts_status ts_build_close(ts_build *build, ts_status status)
{
    forget_graph(build);
    release_passing(build);
    status = ts_team_conclude(build->team, status);
    ts_context_yield(build->context);
    return status;
}

static bool is_shared(const ts_build *build)
{
    for (int64_t v = 0; build->team && v < build->dag.count; v++)
        if (build->dag.vertices[v].node.op)
            return !build->dag.vertices[v].node.op->on_host;
    return false;
}

static int64_t row_bytes_of(const ts_tensor *stashed)
{
    return stashed->strides[0] * (int64_t)ts_dtype_size((ts_dtype)stashed->dtype);
}

static void narrow_to_share(const ts_build *build, ts_tensor *stashed)
{
    ts_span rows = ts_team_share(build->team, ts_team_own(build->team), stashed->shape[0]);
    stashed->part = (ts_part){ 1, 0, rows.begin, rows.end };
    if (stashed->data)
        stashed->data = (char *)stashed->data + rows.begin * row_bytes_of(stashed);
}

static ts_status complete(const ts_build *build, const ts_stash *stash, const ts_tensor *stashed)
{
    if (stashed->part.is_part && !build->plan_only)
        TS_TRY(ts_team_gather(build->team, stash->words, stashed->shape[0], row_bytes_of(stashed)));
    return ts_stash_settle(stash);
}

static void run_graph(ts_build *build)
{
    ts_errand errand = { .graph = &build->dag,
                         .arguments = build->arguments,
                         .count = build->count,
                         .plan_only = build->plan_only,
                         .reporting = build->has_report ? TS_REPORT_ADDS : TS_REPORT_REPLACES,
                         .teamwork = is_shared(build) ? TS_PLAN_TOGETHER : TS_WORK_ALONE };
    bool has_results = false;
    for (int i = 0; i < build->count; i++)
        has_results |= build->arguments[i].is_result;
    if (build->status == TS_OK && has_results)
        build->status = ts_call(build->context, &errand);
    for (int i = 0; build->status == TS_OK && i < build->count; i++)
        if (build->results[i])
            build->status = complete(build, build->results[i], &build->arguments[i].memory);
    build->has_report = true;
    forget_graph(build);
}

static void add_argument(ts_build *build, ts_argument argument, const ts_stash *result)
{
    if (build->status == TS_OK && build->count == TS_BUILD_ARGUMENTS)
        build->status = ts_fail(TS_ERR_INTERNAL, "a graph of voxels has too many tensors");
    if (build->status != TS_OK)
        return;
    build->results[build->count] = result;
    build->arguments[build->count++] = argument;
}

int64_t ts_build_input(ts_build *build, const char *name, ts_tensor tensor)
{
    int64_t value = 0;
    ts_shape shape = ts_shape_of(tensor.rank, tensor.shape);
    if (build->status == TS_OK)
        build->status = ts_dag_input(&build->dag, &shape, &value);
    add_argument(build, (ts_argument){ name, ts_value_tensor(value), false, tensor }, NULL);
    return value;
}

int64_t ts_build_apply(ts_build *build, const ts_op *op, const void *settings,
                       size_t settings_bytes, const int64_t *inputs, int count)
{
    int64_t value = 0;
    if (build->status == TS_OK)
        build->status =
            ts_dag_apply(&build->dag, op, settings, settings_bytes, inputs, count, &value);
    return value;
}

void ts_build_give(ts_build *build, int64_t value, const char *name, ts_tensor tensor)
{
    add_argument(build, (ts_argument){ name, ts_value_tensor(value), true, tensor }, NULL);
}

static ts_shape shape_of(const ts_build *build, int64_t value)
{
    return build->status == TS_OK ? build->dag.vertices[value].node.output : (ts_shape){ 0 };
}

/* Runs the graph, and makes a result of it the input of the next. */
static int64_t start_again_from(ts_build *build, ts_tensor result)
{
    run_graph(build);
    return ts_build_input(build, "an index", result);
}

int64_t ts_build_keep(ts_build *build, int64_t value, ts_stash *out)
{
    if (build->status != TS_OK)
        return value;
    const ts_node *node = &build->dag.vertices[value].node;
    ts_dtype dtype = ts_operand_dtype(node, TS_OUTPUT, false, TS_FLOAT32);
    ts_stash_order order = { .account = build->context->account,
                             .bytes =
                                 ts_shape_volume(&node->output) * (int64_t)ts_dtype_size(dtype),
                             .host_room = build->host_room,
                             .directory = build->context->settings.spill_directory,
                             .plan_only = build->plan_only };
    ts_stash *stash = out ? out : &build->passing[build->passing[0].account != NULL];
    build->status = ts_stash_create(&order, stash);
    ts_tensor memory = ts_words_tensor(stash->words, node->output);
    memory.dtype = (int32_t)dtype;
    ts_argument argument = { "an index", ts_value_tensor(value), true, memory };
    if (!is_shared(build)) {
        add_argument(build, argument, out);
        return value;
    }
    narrow_to_share(build, &argument.memory);
    add_argument(build, argument, stash);
    return start_again_from(build, memory);
}

int64_t ts_build_on_host(ts_build *build, const ts_op *op, int64_t input, ts_shape shape,
                         ts_stash *out)
{
    ts_host_settings settings = { .output = shape, .dtype = TS_INT64 };
    return ts_build_keep(build, ts_build_apply(build, op, &settings, sizeof settings, &input, 1),
                         out);
}

int64_t ts_build_sort(ts_build *build, int64_t keys, const ts_key_bounds *bounds, int64_t width,
                      ts_stash *out)
{
    ts_sort_settings sort = { width, ts_key_bits(bounds) };
    int64_t runs = ts_build_apply(build, &ts_sort_op, &sort, sizeof sort, &keys, 1);
    ts_shape sorted = { 2, { width, shape_of(build, keys).size[0] } };
    return ts_build_on_host(build, &ts_merge_op, ts_build_keep(build, runs, NULL), sorted, out);
}

ts_status ts_build_run(ts_build *build)
{
    run_graph(build);
    release_passing(build);
    return build->status;
}

ts_status ts_build_survey(ts_build *build, int64_t sorted, int64_t out[TS_SURVEY_WORDS])
{
    out[TS_SURVEY_DISTINCT] = shape_of(build, sorted).size[1];
    out[TS_SURVEY_REPEAT] = out[TS_SURVEY_ORIGINAL] = -1;
    ts_host_settings settings = { .output = { 1, { TS_SURVEY_WORDS } }, .dtype = TS_INT64 };
    int64_t survey = ts_build_apply(build, &ts_survey_op, &settings, sizeof settings, &sorted, 1);
    ts_build_give(build, survey, "a survey", ts_words_tensor(out, settings.output));
    return ts_build_run(build);
}

int64_t ts_build_order(ts_build *build, int64_t input, ts_encode_source source, ts_voxels *voxels)
{
    ts_encode_settings encode = { source, TS_KEY_SPATIAL, voxels->bounds };
    int64_t keys = ts_build_apply(build, &ts_encode_op, &encode, sizeof encode, &input, 1);
    int64_t sorted = ts_build_sort(build, keys, &voxels->bounds, 2, &voxels->sorted);
    ts_build_on_host(build, &ts_rank_op, sorted, (ts_shape){ 1, { voxels->count } }, &voxels->rank);
    return sorted;
}

void ts_build_order_distinct(ts_build *build, int64_t sorted, ts_voxels *voxels)
{
    int64_t keys =
        ts_build_on_host(build, &ts_distinct_op, sorted, (ts_shape){ 1, { voxels->count } }, NULL);
    if (build->team && build->status == TS_OK)
        keys = start_again_from(build, build->arguments[build->count - 1].memory);
    ts_build_order(build, keys, TS_ENCODE_KEYS, voxels);
}
