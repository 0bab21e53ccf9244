/* The lives of voxels and pairs, and what can be told of them without a context. */
#include "api/sparse/index.h"

#include <string.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/growable.h"

uint64_t ts_sparse_serial(void)
{
    static _Atomic uint64_t serials;
    return ++serials;
}

ts_tensor ts_words_tensor(const int64_t *words, ts_shape shape)
{
    ts_view view = ts_view_dense((void *)words, TS_INT64, &shape, TS_CHANNELS_FIRST);
    return ts_view_tensor(&view);
}

ts_tensor ts_table_tensor(const ts_table *table, int which)
{
    int64_t blocks = table->starts.blocks;
    if (which == TS_TABLE_MARKS)
        return ts_words_tensor((const int64_t *)table->marks,
                               (ts_shape){ 2, { blocks, table->offsets * TS_BLOCK_WORDS } });
    if (which == TS_TABLE_STARTS)
        return ts_words_tensor(table->starts.at, (ts_shape){ 1, { blocks + 1 } });
    return ts_words_tensor(table->rows, (ts_shape){ 1, { table->starts.total } });
}

ts_status ts_voxels_check(const ts_voxels *voxels, const char *name, bool plan_only)
{
    if (!voxels)
        return ts_fail(TS_ERR_ARGUMENT, "%s is NULL; make voxels with ts_voxels_create()", name);
    if (voxels->process != getpid())
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s belong to process %d, and this is a forked child; make them again here",
                       name, (int)voxels->process);
    if (!plan_only && !voxels->sorted.words)
        return ts_fail(
            TS_ERR_ARGUMENT,
            "%s were only planned; make them with a context that does not have plan_only", name);
    return TS_OK;
}

ts_status ts_voxels_check_points(const ts_voxels *voxels, bool plan_only)
{
    TS_TRY(ts_voxels_check(voxels, "voxels", plan_only));
    if (voxels->points >= 0)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the voxels have no points; make them with ts_voxels_from_points()");
}

ts_status ts_voxels_new(int64_t axes, const int64_t *extent, ts_voxels **out)
{
    ts_voxels *voxels = *out = ts_calloc(1, sizeof *voxels);
    if (!voxels)
        return TS_ERR_MEMORY;
    voxels->references = 1;
    voxels->process = getpid();
    voxels->bounds.fields = 1 + axes;
    voxels->points = -1;
    voxels->serial = ts_sparse_serial();
    memcpy(voxels->extent, extent, (size_t)axes * sizeof *extent);
    return TS_OK;
}

void ts_voxels_destroy(ts_voxels *voxels)
{
    if (!voxels || voxels->process != getpid() || --voxels->references > 0)
        return;
    ts_stash_release(&voxels->sorted);
    ts_stash_release(&voxels->rank);
    ts_stash_release(&voxels->sorted_points);
    ts_stash_release(&voxels->segments);
    ts_free(voxels);
}

ts_status ts_voxels_describe(const ts_voxels *voxels, ts_voxels_info *out)
{
    TS_TRY(ts_voxels_check(voxels, "voxels", true));
    ts_voxels_info info = { sizeof info, voxels->count, voxels->bounds.fields - 1,
                            .points = voxels->points };
    memcpy(info.extent, voxels->extent, sizeof info.extent);
    return ts_growable_write("out", &info, sizeof info, out);
}

static ts_status check_pairs(const ts_pairs *pairs, const void *out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass an address for the result");
    return pairs ? TS_OK
                 : ts_fail(TS_ERR_ARGUMENT, "pairs is NULL; make them with ts_pairs_create()");
}

void ts_pairs_destroy(ts_pairs *pairs)
{
    if (!pairs || pairs->inputs->process != getpid() || --pairs->references > 0)
        return;
    for (int i = 0; i < 2 * TS_TABLE_TENSORS; i++)
        ts_stash_release(&pairs->own[i / TS_TABLE_TENSORS].tensors[i % TS_TABLE_TENSORS]);
    ts_voxels_destroy(pairs->inputs);
    ts_voxels_destroy(pairs->outputs);
    ts_pairs *original = pairs->original;
    ts_free(pairs);
    ts_pairs_destroy(original);
}

ts_status ts_pairs_invert(const ts_pairs *pairs, ts_pairs **out)
{
    if (out)
        *out = NULL;
    TS_TRY(check_pairs(pairs, out));
    if (!pairs->back.table)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the pairs have no way back to invert; make them without forward_only");
    ts_pairs *inverse = *out = ts_calloc(1, sizeof *inverse);
    if (!inverse)
        return TS_ERR_MEMORY;
    inverse->references = 1;
    inverse->inputs = ts_voxels_retain(pairs->outputs);
    inverse->outputs = ts_voxels_retain(pairs->inputs);
    inverse->kernel = pairs->kernel;
    inverse->forth = pairs->back;
    inverse->back = pairs->forth;
    inverse->serial = pairs->serial;
    inverse->original = ts_pairs_retain(pairs->original ? pairs->original : pairs);
    return TS_OK;
}

ts_status ts_pairs_outputs(const ts_pairs *pairs, ts_voxels **out)
{
    if (out)
        *out = NULL;
    TS_TRY(check_pairs(pairs, out));
    *out = ts_voxels_retain(pairs->outputs);
    return TS_OK;
}

ts_status ts_pairs_describe(const ts_pairs *pairs, ts_pairs_info *out)
{
    TS_TRY(check_pairs(pairs, out));
    const ts_table *table = pairs->forth.table;
    ts_pairs_info info = { sizeof info,    table->sources,      table->targets,
                           table->offsets, table->starts.total, 0 };
    const ts_own_table *own = pairs->original ? pairs->original->own : pairs->own;
    for (int i = 0; i < 2 * TS_TABLE_TENSORS; i++)
        info.bytes += own[i / TS_TABLE_TENSORS].tensors[i % TS_TABLE_TENSORS].bytes;
    return ts_growable_write("out", &info, sizeof info, out);
}
