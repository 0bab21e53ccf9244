/* Making pairs. Each of a reach and a search counts in one graph, and writes in the next. */
#include <string.h>

#include "api/sparse/build.h"
#include "api/sparse/geometry.h"
#include "core/alloc.h"
#include "core/cache.h"

/* What a plan assumes that an output has, where the kernel is that large. */
#define PLANNED_PAIRS 9

static ts_join join_of(const ts_geometry *g, const ts_relation_axis *axes, const ts_voxels *from,
                       const ts_voxels *to, ts_key_order to_order)
{
    ts_join join = { .relation = { .offsets = ts_shape_volume(&g->kernel),
                                   .from = ts_key_layout_of(&from->bounds, TS_KEY_SPATIAL),
                                   .to = ts_key_layout_of(&to->bounds, to_order) },
                     .from = to->sorted.words ? from->sorted.words : NULL,
                     .to = to->sorted.words,
                     .starts.blocks = ts_ceil_div(from->count, TS_BLOCK_ROWS) };
    memcpy(join.relation.axes, axes, sizeof join.relation.axes);
    return join;
}

static int64_t apply_join(ts_build *build, const ts_op *op, const ts_join *join,
                          const int64_t *inputs, int count)
{
    ts_join_settings settings = { join, ts_sparse_serial() };
    return ts_build_apply(build, op, &settings, sizeof settings, inputs, count);
}

static int64_t add_keys(ts_build *build, const ts_voxels *voxels)
{
    return ts_build_input(build, "keys", ts_vector_tensor(&voxels->sorted, voxels->count));
}

/* Ends a first pass. A plan takes there to be `planned` items. */
static ts_status find_starts(ts_build *build, int64_t blocks, int64_t planned, ts_stash *stash,
                             ts_starts *starts)
{
    ts_build_on_host(build, &ts_starts_op, blocks, (ts_shape){ 1, { starts->blocks + 1 } }, stash);
    TS_TRY(ts_build_run(build));
    starts->at = stash->words;
    starts->total = starts->at ? starts->at[starts->blocks] : starts->blocks ? planned : 0;
    return TS_OK;
}

static int64_t planned_outputs(const ts_geometry *g, const ts_voxels *inputs)
{
    if (g->options.kind == TS_PAIRS_SUBMANIFOLD || !g->options.planned_outputs)
        return inputs->count;
    return g->options.planned_outputs;
}

static int64_t planned_pairs(const ts_geometry *g, const ts_voxels *inputs)
{
    int64_t offsets = ts_shape_volume(&g->kernel);
    int64_t outputs = planned_outputs(g, inputs);
    int64_t pairs = g->options.planned_pairs ? g->options.planned_pairs : outputs * PLANNED_PAIRS;
    return ts_min(pairs, ts_saturating_mul(ts_min(outputs, inputs->count), offsets));
}

/* Leaves the ascending keys that the inputs reach, with repeats, in stashes[1]. */
static ts_status reach(ts_build *build, const ts_geometry *g, const ts_voxels *inputs,
                       ts_voxels *outputs, ts_stash stashes[2], int64_t *reached)
{
    ts_join join = join_of(g, g->to_outputs, inputs, outputs, TS_KEY_ASCENDING);
    int64_t operands[2] = { add_keys(build, inputs) };
    int64_t counts =
        ts_build_keep(build, apply_join(build, &ts_count_reach_op, &join, operands, 1), NULL);
    TS_TRY(find_starts(build, counts, planned_pairs(g, inputs), &stashes[0], &join.starts));

    operands[0] = add_keys(build, inputs);
    operands[1] =
        ts_build_input(build, "starts", ts_vector_tensor(&stashes[0], join.starts.blocks + 1));
    int64_t keys = apply_join(build, &ts_reach_op, &join, operands, 2);
    int64_t survey[TS_SURVEY_WORDS];
    TS_TRY(ts_build_survey(build, ts_build_sort(build, keys, &outputs->bounds, 1, &stashes[1]),
                           survey));
    outputs->count = build->plan_only ? planned_outputs(g, inputs) : survey[TS_SURVEY_DISTINCT];
    *reached = join.starts.total;
    return TS_OK;
}

static ts_status find_outputs(ts_build *build, const ts_geometry *g, ts_pairs *pairs)
{
    TS_TRY(ts_voxels_new(g->kernel.rank, g->output_extent, &pairs->outputs));
    pairs->outputs->bounds = g->output_bounds;
    ts_stash stashes[2] = { 0 };
    int64_t reached = 0;
    ts_status status =
        g->has_outputs ? reach(build, g, pairs->inputs, pairs->outputs, stashes, &reached) : TS_OK;
    if (status == TS_OK) {
        ts_tensor keys = ts_words_tensor(stashes[1].words, (ts_shape){ 2, { 1, reached } });
        ts_build_order_distinct(build, ts_build_input(build, "keys", keys), pairs->outputs);
        status = ts_build_run(build);
    }
    ts_stash_release(&stashes[0]);
    ts_stash_release(&stashes[1]);
    return status;
}

static void add_sides(ts_build *build, const ts_voxels *targets, const ts_voxels *sources,
                      int64_t *operands)
{
    operands[0] = add_keys(build, sources);
    operands[1] = targets == sources ? operands[0] : add_keys(build, targets);
}

static ts_status search(ts_build *build, const ts_geometry *g, bool back, ts_pairs *pairs)
{
    const ts_voxels *targets = back ? pairs->inputs : pairs->outputs;
    const ts_voxels *sources = back ? pairs->outputs : pairs->inputs;
    ts_join join =
        join_of(g, back ? g->to_outputs : g->to_inputs, targets, sources, TS_KEY_SPATIAL);
    ts_stash *tensors = pairs->own[back].tensors;
    int64_t operands[4];
    add_sides(build, targets, sources, operands);
    int64_t marks = apply_join(build, &ts_mark_pairs_op, &join, operands, 2);
    TS_TRY(find_starts(build, ts_build_keep(build, marks, &tensors[TS_TABLE_MARKS]),
                       planned_pairs(g, pairs->inputs), &tensors[TS_TABLE_STARTS], &join.starts));

    ts_table *table = &pairs->own[back].table;
    *table = (ts_table){ .offsets = join.relation.offsets,
                         .targets = targets->count,
                         .sources = sources->count,
                         .marks = (const uint64_t *)tensors[TS_TABLE_MARKS].words,
                         .starts = join.starts };
    add_sides(build, targets, sources, operands);
    operands[2] = ts_build_input(build, "starts", ts_table_tensor(table, TS_TABLE_STARTS));
    operands[3] = ts_build_input(build, "marks", ts_table_tensor(table, TS_TABLE_MARKS));
    ts_build_keep(build, apply_join(build, &ts_find_pairs_op, &join, operands, 4),
                  &tensors[TS_TABLE_ROWS]);
    table->rows = tensors[TS_TABLE_ROWS].words;
    *(back ? &pairs->back : &pairs->forth) = (ts_way){ table, false };
    return ts_build_run(build);
}

/* The graphs that follow hold only the addresses of these. */
static ts_status check_alike(const ts_build *build, const ts_geometry *g, const ts_voxels *inputs)
{
    const int64_t kind[] = { g->options.kind, g->options.forward_only != 0 };
    uint64_t hash = ts_hash(0, kind, sizeof kind);
    hash = ts_hash(hash, g->to_inputs, sizeof g->to_inputs);
    hash = ts_hash(hash, g->output_extent, sizeof g->output_extent);
    uint64_t voxels = ts_hash((uint64_t)inputs->count, &inputs->bounds, sizeof inputs->bounds);
    const int64_t hashes[] = { (int64_t)voxels, (int64_t)hash };
    int unlike;
    TS_TRY(ts_team_compare(build->team, hashes, TS_COUNT(hashes), &unlike));
    if (unlike < 0)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "the ranks disagree on the %s of the pairs; give each the same",
                   unlike == 0 ? "inputs" : "options");
}

static ts_status find_pairs(ts_build *build, const ts_pairs_options *options,
                            const ts_voxels *inputs, ts_pairs **out)
{
    ts_geometry g;
    TS_TRY(ts_voxels_check(inputs, "inputs", build->plan_only));
    TS_TRY(ts_geometry_read(options, inputs, &g));
    TS_TRY(check_alike(build, &g, inputs));
    ts_pairs *pairs = *out = ts_calloc(1, sizeof *pairs);
    if (!pairs)
        return TS_ERR_MEMORY;
    pairs->references = 1;
    pairs->serial = ts_sparse_serial();
    pairs->kernel = g.kernel;
    pairs->inputs = ts_voxels_retain(inputs);
    if (g.options.kind == TS_PAIRS_SUBMANIFOLD)
        pairs->outputs = ts_voxels_retain(inputs);
    else
        TS_TRY(find_outputs(build, &g, pairs));

    TS_TRY(search(build, &g, false, pairs));
    if (g.is_own_way_back)
        pairs->back = (ts_way){ pairs->forth.table, true };
    return g.is_own_way_back || g.options.forward_only ? TS_OK : search(build, &g, true, pairs);
}

ts_status ts_pairs_create(ts_context *context, const ts_pairs_options *options,
                          const ts_voxels *inputs, ts_pairs **out)
{
    if (out)
        *out = NULL;
    ts_build build;
    TS_TRY(ts_build_open_together(context, &build));
    ts_pairs *pairs = NULL;
    ts_status status =
        out ? find_pairs(&build, options, inputs, &pairs)
            : ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_pairs pointer");
    status = ts_build_close(&build, status);
    if (status == TS_OK && out)
        *out = pairs;
    else
        ts_pairs_destroy(pairs);
    return status;
}
