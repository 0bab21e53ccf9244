#include "plan/tiling.h"

#include <math.h>

#include "core/integer.h"

typedef struct grid {
    const ts_stage_problem *problem;
    const ts_cut *const *cuts;
    int axes;
    ts_tiling *tiling;
} grid;

static void order_axes(int axes, bool channels_outermost, int *order)
{
    int placed = 0;
    if (axes > TS_CHANNEL_AXIS && !channels_outermost)
        order[placed++] = TS_CHANNEL_AXIS;
    for (int axis = axes - 1; axis >= 0; axis--)
        if (axis != TS_CHANNEL_AXIS)
            order[placed++] = axis;
    if (placed < axes)
        order[placed] = TS_CHANNEL_AXIS;
}

/* The largest and the mean extents of a region's tiles. A cut leaves alone the axes that it does
 * not reach, so the smallest figure over the cuts is the one that counts. */
static ts_shape measure(const grid *g, int region, ts_placement *placement)
{
    ts_shape largest = *g->problem->program.regions[region].whole;
    placement->mean_elements = 1;
    for (int axis = 0; axis < largest.rank; axis++) {
        double *mean = &placement->mean[axis];
        *mean = (double)largest.size[axis];
        for (int a = 0; a < g->axes; a++) {
            const ts_cut_region *cut = &g->cuts[a]->regions[region];
            largest.size[axis] = ts_min(largest.size[axis], cut->largest[axis]);
            *mean = fmin(*mean, cut->mean[axis]);
        }
        placement->mean_elements *= *mean;
    }
    return largest;
}

/* Follows a region as tiles advance. Returns whether neighbouring tiles share their box. */
static bool follow(const grid *g, int region, ts_placement *placement)
{
    bool repeats = false;
    bool moved = false;
    placement->visits = 1;
    placement->covers = placement->sweeps = true;
    for (int i = 0; i < g->axes; i++) {
        const ts_cut *cut = g->cuts[g->tiling->order[i]];
        const ts_cut_region *along = &cut->regions[region];
        placement->covers &= along->covers;
        placement->sweeps &= along->sweeps;
        if (cut->count == 1)
            continue;
        placement->visits *= (double)(moved ? cut->count : along->changes);
        repeats |= !moved && along->repeats;
        moved |= along->changes > 1;
        placement->adds |= moved && !along->disjoint;
    }
    return repeats;
}

/* Whether every tile of the tensor is already what a kernel takes: dense, channels-last, aligned.
 */
static bool serves_as_tiles(const grid *g, const ts_buffer *buffer, const ts_storage *storage,
                            const ts_shape *largest, const double *mean)
{
    const ts_machine *machine = g->problem->machine;
    if (!ts_machine_reaches(machine, storage) || storage->dtype != buffer->dtype ||
        storage->byte_swapped || !storage->aligned)
        return false;

    const ts_shape *whole = g->problem->program.regions[buffer->region].whole;
    int64_t size = (int64_t)ts_dtype_size(buffer->dtype);
    int64_t dense_stride = 1;
    bool varies = false;
    for (int depth = (int)whole->rank - 1; depth >= 0; depth--) {
        int axis = ts_layout_axis(TS_CHANNELS_LAST, whole->rank, depth);
        if (mean[axis] < (double)whole->size[axis] &&
            storage->strides[axis] * size % machine->traits.alignment != 0)
            return false;
        if (largest->size[axis] <= 1)
            continue;
        if (varies || storage->strides[axis] != dense_stride)
            return false;
        dense_stride *= largest->size[axis];
        varies = mean[axis] < (double)largest->size[axis];
    }
    return true;
}

static int64_t slot_bytes(int64_t elements, ts_dtype dtype)
{
    return ts_round_up(elements * (int64_t)ts_dtype_size(dtype), TS_SLOT_ALIGNMENT);
}

/* Whether kernels can pick their rows straight out of the tensor. */
static bool serves_as_matrix(const grid *g, const ts_buffer *buffer, const ts_storage *storage)
{
    const ts_shape *whole = g->problem->program.regions[buffer->region].whole;
    const ts_machine *machine = g->problem->machine;
    if (!ts_machine_reaches(machine, storage) || storage->on_disk)
        return false;
    return machine->traits.any_matrix ||
           (storage->dtype == buffer->dtype && !storage->byte_swapped &&
            (whole->rank == 1 || whole->size[1] == 1 || storage->strides[1] == 1));
}

/* Returns the elements of its slots. */
static int64_t place_listed(const grid *g, int index, ts_shape largest, int travelling)
{
    const ts_buffer *buffer = &g->problem->program.buffers[index];
    const ts_list_sizes *lists = &g->tiling->lists;
    ts_placement *placement = &g->tiling->placements[index];
    placement->direct =
        !g->problem->is_patched[index] && serves_as_matrix(g, buffer, g->problem->sources[index]);
    if (placement->direct)
        return 0;
    if (lists->known)
        largest.size[0] = lists->rows[buffer->lister];
    int64_t elements = ts_shape_volume(&largest);
    placement->work = (ts_slots){ travelling, 0, slot_bytes(elements, buffer->dtype) };
    if (!g->problem->machine->traits.in_place)
        placement->halo =
            (ts_slots){ travelling, 0, slot_bytes(lists->halo[buffer->lister], TS_INT64) };
    return elements;
}

/* Chooses a buffer's slots, but not yet their offsets. */
static void place(const grid *g, int index)
{
    const ts_stage_problem *problem = g->problem;
    const ts_buffer *buffer = &problem->program.buffers[index];
    ts_tiling *tiling = g->tiling;
    ts_placement *placement = &tiling->placements[index];
    *placement = (ts_placement){ .adds = problem->sink_is_shared[index] };

    ts_shape largest = measure(g, buffer->region, placement);
    int64_t elements = ts_shape_volume(&largest);
    bool repeats = follow(g, buffer->region, placement);
    bool pipelined = !problem->machine->traits.in_place && placement->visits > 1;
    int travelling = pipelined ? 2 : 1;

    bool sums = buffer->stored && (repeats || buffer->loaded);
    if (sums)
        placement->sums =
            (ts_slots){ travelling, 0, slot_bytes(elements, ts_buffer_sum_dtype(buffer)) };
    /* On a disk, the thin strips that are left to add would cost more than the whole tile. */
    placement->sweeps &= buffer->stored && placement->adds && !sums &&
                         !problem->sink_is_shared[index] && !problem->sinks[index]->on_disk;
    bool travels = buffer->loaded || (buffer->stored && !sums);
    if (buffer->lister >= 0)
        elements = place_listed(g, index, largest, travelling);
    else if (travels && (buffer->loaded || !(placement->adds || buffer->gathers)))
        placement->direct = serves_as_tiles(
            g, buffer, buffer->loaded ? problem->sources[index] : problem->sinks[index], &largest,
            placement->mean);
    if ((!placement->direct || problem->is_patched[index]) && buffer->lister < 0)
        placement->work =
            (ts_slots){ travels ? travelling : 1, 0, slot_bytes(elements, buffer->dtype) };

    tiling->largest_buffer = ts_max(tiling->largest_buffer, elements);
    tiling->footprint_bytes += elements * (int64_t)ts_dtype_size(buffer->dtype);
}

static bool is_local(const ts_buffer *buffer)
{
    return !buffer->loaded && !buffer->stored;
}

/* Whether the launch that makes one buffer is the last to read another, and may write over it. */
static bool succeeds(const ts_program *program, int made, int spent)
{
    int index = program->buffers[made].first_launch;
    if (index < 0 || index != program->buffers[spent].last_launch ||
        program->launches[index].node < 0)
        return false;
    const ts_program_launch *launch = &program->launches[index];
    for (int written = 0; written < TS_SLOTS; written++)
        for (int read = 0; launch->buffers[written] == made && read < TS_SLOTS; read++)
            if (launch->buffers[read] == spent &&
                ts_slot_may_overwrite(program->nodes[launch->node].node,
                                      (unsigned)launch->gradients, written, read))
                return true;
    return false;
}

/* A processor has to fetch memory before it writes it, unless it has just read it. */
static bool take_over(const ts_program *program, int buffer, int *alive, int count,
                      ts_tiling *tiling)
{
    ts_slots *slot = &tiling->placements[buffer].work;
    for (int i = 0; i < count; i++) {
        const ts_slots *spent = &tiling->placements[alive[i]].work;
        if (spent->bytes == slot->bytes && succeeds(program, buffer, alive[i])) {
            slot->offset = spent->offset;
            alive[i] = buffer;
            return true;
        }
    }
    return false;
}

/* Buffers that live only inside a tile share memory where their launches do not meet. They come in
 * the order of their first launches, and each takes the lowest gap among those that are still
 * alive. */
static void pack_locals(const ts_stage_problem *problem, ts_tiling *tiling)
{
    const ts_program *program = &problem->program;
    int64_t start = problem->patch_bytes;
    tiling->arena_bytes = start;
    int alive[TS_MAX_BUFFERS]; /* by offset */
    int count = 0;
    for (int b = 0; b < program->buffer_count; b++) {
        ts_slots *slot = &tiling->placements[b].work;
        if (!is_local(&program->buffers[b]) ||
            (problem->machine->traits.overwrites && take_over(program, b, alive, count, tiling)))
            continue;
        slot->offset = start;
        int kept = 0;
        int at = 0;
        for (int i = 0; i < count; i++) {
            const ts_slots *taken = &tiling->placements[alive[i]].work;
            if (program->buffers[alive[i]].last_launch < program->buffers[b].first_launch)
                continue;
            alive[kept++] = alive[i];
            if (at == kept - 1 && taken->offset < slot->offset + slot->bytes) {
                slot->offset = ts_max(slot->offset, taken->offset + taken->bytes);
                at = kept;
            }
        }
        memmove(alive + at + 1, alive + at, (size_t)(kept - at) * sizeof *alive);
        alive[at] = b;
        count = kept + 1;
        tiling->arena_bytes = ts_max(tiling->arena_bytes, slot->offset + slot->bytes);
    }
    tiling->bytes_by_tag[TS_TAG_TILES] = tiling->arena_bytes;
}

static void append_slots(ts_tiling *tiling, ts_tag tag, ts_slots *slots)
{
    slots->offset = tiling->arena_bytes;
    tiling->arena_bytes += slots->count * slots->bytes;
    tiling->bytes_by_tag[tag] += slots->count * slots->bytes;
}

void ts_tiling_lay_out(const ts_stage_problem *problem, const ts_cut *const *cuts,
                       bool channels_outermost, const ts_list_sizes *lists, ts_tiling *out)
{
    const ts_program *program = &problem->program;
    int64_t rank = ts_program_anchor(program)->rank;
    grid g = { problem, cuts, (int)ts_max(rank, 1), out };
    memset(out, 0, offsetof(ts_tiling, placements));
    if (lists)
        out->lists = *lists;
    out->tile.rank = out->grid.rank = rank;
    out->channels_outermost = channels_outermost;
    for (int axis = 0; axis < rank; axis++) {
        out->tile.size[axis] = cuts[axis]->size;
        out->grid.size[axis] = cuts[axis]->count;
    }
    out->tiles = ts_shape_volume(&out->grid);
    out->slab = problem->slab;
    order_axes(g.axes, channels_outermost, out->order);

    for (int b = 0; b < program->buffer_count; b++)
        place(&g, b);
    pack_locals(problem, out);
    for (int b = 0; b < program->buffer_count; b++) {
        ts_tag tag = program->buffers[b].is_weight ? TS_TAG_WEIGHTS : TS_TAG_TILES;
        if (!is_local(&program->buffers[b]))
            append_slots(out, tag, &out->placements[b].work);
        append_slots(out, tag, &out->placements[b].sums);
        append_slots(out, tag, &out->placements[b].halo);
    }
    out->workspace_offset = out->arena_bytes;
}

void ts_tiling_set_workspace(ts_tiling *tiling, int64_t bytes)
{
    tiling->bytes_by_tag[TS_TAG_WORKSPACE] = ts_round_up(bytes, TS_SLOT_ALIGNMENT);
    tiling->arena_bytes = tiling->workspace_offset + tiling->bytes_by_tag[TS_TAG_WORKSPACE];
}

ts_box ts_tiling_anchor(const ts_tiling *tiling, int64_t tile)
{
    ts_box box = tiling->slab;
    for (int i = 0; i < box.rank; i++) {
        int axis = tiling->order[i];
        box.span[axis] =
            ts_cut_span(tiling->tile.size[axis], tile % tiling->grid.size[axis], box.span[axis]);
        tile /= tiling->grid.size[axis];
    }
    return box;
}
