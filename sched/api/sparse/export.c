/* Writing voxels and pairs to the caller's integer tensors. */
#include <inttypes.h>

#include "api/sparse/build.h"
#include "core/text.h"
#include "ops/identity/identity.h"
#include "tensor/tensor.h"

/* One of the host's operations, whose row-major result goes to a tensor of the caller's. */
typedef struct delivery {
    const char *name;
    ts_shape shape;   /* of that tensor, and once it is accepted of what this rank holds */
    int64_t farthest; /* no value is farther from zero */
    ts_tensor to;
    const ts_op *op;
    ts_host_settings settings;
    int input_count;
    ts_tensor inputs[4];
} delivery;

static ts_status accept(delivery *d, const ts_tensor *theirs)
{
    TS_TRY(ts_tensor_read_part(d->name, theirs, &d->to));
    ts_shape shape = ts_tensor_shape(&d->to);
    if (!ts_shape_equal(&shape, &d->shape))
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s, but must be %s", d->name,
                       ts_shape_label(&shape).text, ts_shape_label(&d->shape).text);
    if ((d->to.dtype != TS_INT32 && d->to.dtype != TS_INT64) || d->to.byte_swapped)
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s%s; use int32 or int64 in native byte order",
                       d->name, d->to.byte_swapped ? "byte-swapped " : "",
                       ts_dtype_name((ts_dtype)d->to.dtype));
    if (d->to.dtype == TS_INT32 && d->farthest > INT32_MAX)
        return ts_fail(TS_ERR_ARGUMENT, "%s is int32, but may have to hold %" PRId64 "; use int64",
                       d->name, d->farthest);
    d->settings.dtype = d->to.dtype;
    d->settings.part = d->to.part;
    d->to = ts_tensor_held(&d->to);
    d->shape = ts_tensor_shape(&d->to);
    const int64_t *size = d->shape.size;
    d->settings.output =
        d->shape.rank == 3 ? (ts_shape){ 2, { size[0] * size[1], size[2] } } : d->shape;
    return ts_tensor_check_distinct(d->name, &d->to);
}

static bool is_row_major(const delivery *d)
{
    ts_tensor dense = ts_words_tensor(NULL, d->shape);
    for (int axis = 0; axis < d->shape.rank; axis++)
        if (d->shape.size[axis] > 1 && d->to.strides[axis] != dense.strides[axis])
            return false;
    return true;
}

/* The same memory in another row-major shape. */
static ts_tensor reshaped(const ts_tensor *tensor, ts_shape shape)
{
    ts_tensor out = ts_words_tensor(tensor->data, shape);
    out.dtype = tensor->dtype;
    out.memory = tensor->memory;
    out.ordinal = tensor->ordinal;
    return out;
}

static ts_status copy_out(ts_build *build, const delivery *d, const ts_stash *stash)
{
    ts_tensor to =
        is_row_major(d) ? reshaped(&d->to, (ts_shape){ 1, { ts_shape_volume(&d->shape) } }) : d->to;
    ts_tensor from = ts_words_tensor(stash->words, ts_tensor_shape(&to));
    from.dtype = to.dtype;
    int64_t value = ts_build_input(build, "an index", from);
    int64_t dtype = to.dtype;
    value = ts_build_apply(build, &ts_identity_op, &dtype, sizeof dtype, &value, 1);
    ts_build_give(build, value, d->name, to);
    return ts_build_run(build);
}

static ts_status deliver(ts_build *build, const delivery *d)
{
    int64_t inputs[TS_COUNT(d->inputs)];
    for (int i = 0; i < d->input_count; i++)
        inputs[i] = ts_build_input(build, "an index", d->inputs[i]);
    int64_t value =
        ts_build_apply(build, d->op, &d->settings, sizeof d->settings, inputs, d->input_count);
    if (d->to.memory == TS_MEMORY_HOST && is_row_major(d)) {
        ts_build_give(build, value, d->name, reshaped(&d->to, d->settings.output));
        return ts_build_run(build);
    }
    ts_stash stash = { 0 };
    ts_build_keep(build, value, &stash);
    ts_status status = ts_build_run(build);
    if (status == TS_OK)
        status = copy_out(build, d, &stash);
    ts_stash_release(&stash);
    return status;
}

static ts_status write_coordinates(ts_build *build, const ts_voxels *voxels,
                                   const ts_tensor *theirs)
{
    TS_TRY(ts_voxels_check(voxels, "voxels", build->plan_only));
    const ts_key_bounds *bounds = &voxels->bounds;
    ts_shape shape = { 2, { voxels->count, bounds->fields } };
    delivery d = { "coordinates",
                   shape,
                   .op = &ts_decode_op,
                   .settings = { .bounds = *bounds },
                   .input_count = 2,
                   .inputs = { ts_vector_tensor(&voxels->sorted, voxels->count),
                               ts_vector_tensor(&voxels->rank, voxels->count) } };
    for (int64_t f = 0; f < bounds->fields; f++)
        d.farthest = ts_max(d.farthest, ts_max(bounds->high[f], -1 - bounds->low[f]));
    TS_TRY(accept(&d, theirs));
    return deliver(build, &d);
}

ts_status ts_voxels_coordinates(ts_context *context, const ts_voxels *voxels,
                                const ts_tensor *coordinates)
{
    ts_build build;
    TS_TRY(ts_build_open(context, &build));
    return ts_build_close(&build, write_coordinates(&build, voxels, coordinates));
}

static ts_status write_point_map(ts_build *build, const ts_voxels *voxels, const ts_tensor *theirs)
{
    TS_TRY(ts_voxels_check_points(voxels, build->plan_only));
    ts_shape shape = { 1, { voxels->points } };
    delivery d = { "rows",
                   shape,
                   voxels->count,
                   .op = &ts_point_map_op,
                   .input_count = 2,
                   .inputs = { ts_order_tensor(&voxels->sorted_points, voxels->points),
                               ts_vector_tensor(&voxels->segments, voxels->count + 1) } };
    TS_TRY(accept(&d, theirs));
    return deliver(build, &d);
}

ts_status ts_voxels_point_map(ts_context *context, const ts_voxels *voxels, const ts_tensor *rows)
{
    ts_build build;
    TS_TRY(ts_build_open(context, &build));
    return ts_build_close(&build, write_point_map(&build, voxels, rows));
}

static ts_status write_pairs(ts_build *build, const ts_pairs *pairs, const ts_tensor *theirs[2])
{
    if (!pairs)
        return ts_fail(TS_ERR_ARGUMENT, "pairs is NULL; make them with ts_pairs_create()");
    const ts_table *table = pairs->forth.table;
    TS_TRY(ts_voxels_check(pairs->inputs, "pairs", true));
    if (!build->plan_only && !table->marks)
        return ts_fail(
            TS_ERR_ARGUMENT,
            "pairs were only planned; make them with a context that does not have plan_only");
    int64_t offsets = table->offsets;
    delivery deliveries[] = {
        { "lists",
          { 3, { 2, offsets, table->sources } },
          ts_max(table->sources, table->targets),
          .op = &ts_pair_lists_op,
          .settings = { .mirrored = pairs->forth.mirrored },
          .input_count = 4,
          .inputs = { ts_table_tensor(table, TS_TABLE_MARKS), ts_table_tensor(table, TS_TABLE_ROWS),
                      ts_order_tensor(&pairs->inputs->sorted, table->sources),
                      ts_order_tensor(&pairs->outputs->sorted, table->targets) } },
        { "counts",
          { 1, { offsets } },
          table->sources,
          .op = &ts_pair_counts_op,
          .settings = { .mirrored = pairs->forth.mirrored },
          .input_count = 1,
          .inputs = { ts_table_tensor(table, TS_TABLE_MARKS) } },
    };
    for (int i = 0; i < 2; i++)
        if (theirs[i])
            TS_TRY(accept(&deliveries[i], theirs[i]));
    for (int i = 0; i < 2; i++)
        if (theirs[i])
            TS_TRY(deliver(build, &deliveries[i]));
    return TS_OK;
}

ts_status ts_pairs_export(ts_context *context, const ts_pairs *pairs, const ts_tensor *lists,
                          const ts_tensor *counts)
{
    ts_build build;
    TS_TRY(ts_build_open(context, &build));
    return ts_build_close(&build,
                          write_pairs(&build, pairs, (const ts_tensor *[]){ lists, counts }));
}
