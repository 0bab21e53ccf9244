#include "plan/stage.h"

#include <string.h>

#include "core/integer.h"
#include "plan/pipeline.h"

/* What one device adds to a tensor of the host's, where the devices before it add too. */
typedef struct share {
    ts_box contested;
    ts_ref own; /* a block for that part; -1 if there is none */
} share;

typedef struct stage {
    ts_builder *builder;
    ts_way *way;
    const ts_machine *machine;
    const ts_program *program;
    share *shares;    /* by device, then by the first buffer that has each sink */
    ts_loan *loans;   /* by buffer */
    int64_t host_top; /* of the stage's own blocks on the host's shelf */
    ts_pipeline_job job;
} stage;

static bool is_first_storer(const stage *s, int buffer)
{
    return s->way->sinks[buffer] && ts_way_first_storer(s->way, buffer) == buffer;
}

static share *share_of(const stage *s, int device, int buffer)
{
    return &s->shares[device * s->program->buffer_count + ts_way_first_storer(s->way, buffer)];
}

static ts_span member_of(const stage *s, int device)
{
    int member = ts_crew_own_member(s->machine, device);
    return (ts_span){ member, member + 1 };
}

static void claim_contested(stage *s, int device, int buffer)
{
    ts_reach reach;
    ts_way_reach(s->way, buffer, &reach);
    share *mine = share_of(s, device, buffer);
    ts_box hull;
    bool any = false;
    for (int other = 0; other < device && ts_reach_hull(&reach, member_of(s, device), &hull);
         other++) {
        ts_box theirs;
        if (!ts_reach_hull(&reach, member_of(s, other), &theirs) ||
            !ts_box_overlaps(&hull, &theirs))
            continue;
        ts_box common = ts_box_intersect(&hull, &theirs);
        mine->contested = any ? ts_box_hull(&mine->contested, &common) : common;
        any = true;
    }
    if (!any)
        return;
    ts_block block = { .offset = s->host_top,
                       .device = -1,
                       .tensor = (int32_t)s->program->buffers[buffer].tensor,
                       .space = TS_SPACE_SHELF + TS_SHELF_HOST,
                       .dtype = (uint8_t)ts_buffer_sum_dtype(&s->program->buffers[buffer]) };
    mine->own = ts_builder_kept_block(s->builder, block, &mine->contested);
    s->host_top += ts_round_up(ts_box_bytes(&mine->contested, block.dtype), TS_SLOT_ALIGNMENT);
    ts_builder_zero(s->builder, TS_LANE_HOST, (ts_access){ .ref = mine->own });
}

/* Whether the tiles that use a device's piece, or its patches, set every element of a box there. */
static bool tiles_set(const stage *s, int buffer, int device, const ts_box *box)
{
    bool alone = s->way->sinks[buffer]->spread.by_member;
    int64_t set = 0;
    for (int d = alone ? device : 0; d < (alone ? device + 1 : s->machine->device_count); d++) {
        const ts_placement *placement = &s->way->tilings[d].placements[buffer];
        ts_box hull;
        if (s->way->tilings[d].tiles == 0)
            continue;
        if (!placement->sweeps && (placement->adds || !placement->covers))
            return false;
        if (!ts_division_hull(&s->way->division, member_of(s, d),
                              s->program->buffers[buffer].region, &hull))
            continue;
        ts_box part = ts_box_intersect(&hull, box);
        set += ts_box_volume(&part);
    }
    return set == ts_box_volume(box);
}

static void clear_sink(const stage *s, int buffer, int device)
{
    const ts_home *home = s->way->sinks[buffer];
    ts_box piece = ts_home_box(s->machine, home, device);
    const ts_placement *placement = &s->way->tilings[device].placements[buffer];
    bool patches_set_the_rest = home->spread.is_cut && ts_way_sets(s->way, buffer) &&
                                !(s->way->tilings[device].tiles > 0 && placement->adds);
    if (!home->written && !patches_set_the_rest && !tiles_set(s, buffer, device, &piece))
        ts_builder_zero(s->builder, ts_home_lane(home),
                        (ts_access){ .ref = ts_home_ref(s->builder, home, device) });

    int count;
    const ts_patch *patches = ts_patches_of(&s->way->patches, buffer, true, device, &count);
    for (int i = 0; i < count; i++)
        if (!patches[i].is_ours && !tiles_set(s, buffer, device, &patches[i].box))
            ts_builder_zero(s->builder, ts_home_lane(home), (ts_access){ .ref = patches[i].ref });
}

static void prepare_sinks(stage *s)
{
    for (int device = 0; device < s->machine->device_count; device++) {
        ts_builder_begin_strand(s->builder, device);
        for (int b = 0; b < s->program->buffer_count; b++) {
            if (!is_first_storer(s, b))
                continue;
            share_of(s, device, b)->own.block = -1;
            if (device < ts_home_pieces(s->machine, s->way->sinks[b]))
                clear_sink(s, b, device);
            else
                claim_contested(s, device, b);
        }
        ts_builder_end_strand(s->builder);
    }
    ts_builder_end_phase(s->builder);
}

static ts_endpoint endpoint_of(const stage *s, int device, int buffer, bool stored)
{
    const ts_home *home = stored ? s->way->sinks[buffer] : s->way->sources[buffer];
    ts_endpoint end = { .block = ts_home_ref(s->builder, home, device).block,
                        .shape = home->shape,
                        .piece = ts_home_box(s->machine, home, device),
                        .storage = &s->way->storages[stored][buffer],
                        .private_block = -1 };
    if (!stored && ts_loan_is_needed(s->machine, &s->program->buffers[buffer], home))
        end.loan = &s->loans[buffer];
    end.patches =
        ts_patches_of(&s->way->patches, stored ? ts_way_first_storer(s->way, buffer) : buffer,
                      stored, device, &end.patch_count);
    return end;
}

static void run_tiles(stage *s, int device, ts_stage_summary *summary)
{
    ts_pipeline_job *job = &s->job;
    ts_way_focus(s->way, device);
    job->device = device;
    job->tiling = &s->way->tilings[device];
    for (int b = 0; job->tiling->tiles > 0 && b < s->program->buffer_count; b++) {
        if (s->way->sources[b])
            job->sources[b] = endpoint_of(s, device, b, false);
        if (!s->way->sinks[b])
            continue;
        ts_endpoint *sink = &job->sinks[b];
        *sink = endpoint_of(s, device, b, true);
        sink->mode = job->tiling->placements[b].adds ? TS_COPY_ADD : TS_COPY_SET;
        sink->sweeps = job->tiling->placements[b].sweeps;
        sink->private_block = share_of(s, device, b)->own.block;
        sink->private_box = share_of(s, device, b)->contested;
    }
    ts_pipeline_emit(s->builder, job, summary);

    int64_t peak[TS_TAGS];
    ts_plan *plan = s->builder->plan;
    if (job->tiling->arena_bytes > ts_plan_needs(plan, TS_TIER_DEVICE, device, peak))
        memcpy(plan->device_bytes[device], job->tiling->bytes_by_tag, sizeof peak);
}

static void merge_shares(const stage *s)
{
    ts_builder_begin_strand(s->builder, 0);
    for (int device = 1; device < s->machine->device_count; device++)
        for (int b = 0; b < s->program->buffer_count; b++) {
            if (!is_first_storer(s, b) || share_of(s, device, b)->own.block < 0)
                continue;
            const share *theirs = share_of(s, device, b);
            ts_endpoint sink = endpoint_of(s, device, b, true);
            ts_endpoint_store(s->builder, TS_LANE_HOST, TS_COPY_ADD, &sink,
                              (ts_access){ .ref = theirs->own }, &theirs->contested);
        }
    ts_builder_end_strand(s->builder);
    ts_builder_end_phase(s->builder);
}

/* The tile is that of the first device, and the grid and the input are this rank's. */
static void summarise(const stage *s, ts_stage_summary *summary)
{
    const ts_program *program = s->program;
    ts_program_name(program, summary->name);
    summary->tile = summary->first_slab = summary->anchor = *ts_program_anchor(program);
    summary->grid.rank = summary->anchor.rank;
    summary->seconds = ts_way_seconds(s->way);
    double part = 0;
    for (const ts_tiling *t = s->way->tilings; t < s->way->tilings + s->machine->device_count;
         t++) {
        summary->arena_bytes = ts_max(summary->arena_bytes, t->arena_bytes);
        if (t->tiles == 0)
            continue;
        if (summary->devices++ == 0) {
            summary->first_slab = ts_box_shape(&t->slab);
            summary->tile = t->tile;
            summary->grid = t->grid;
        } else {
            summary->grid.size[s->way->division.axis] += t->grid.size[s->way->division.axis];
        }
        summary->tiles += t->tiles;
        part += (double)ts_box_volume(&t->slab) / (double)ts_shape_volume(&summary->anchor);
    }
    for (const ts_buffer *b = program->buffers; b < program->buffers + program->buffer_count; b++)
        if (ts_buffer_is_data(b))
            summary->input_elements += ts_shape_volume(program->regions[b->region].whole);
    if (ts_crew_ranks(s->machine) > 1)
        summary->input_elements = (int64_t)(part * (double)summary->input_elements);
    for (int64_t i = 0; i < s->way->patches.list.count; i++) {
        const ts_patch *patch = &s->way->patches.list.at[i];
        if (patch->is_ours != patch->is_stored)
            summary->bytes_sent += ts_box_bytes(&patch->box, patch->dtype);
    }
}

static void take_loans(stage *s, ts_stage_summary *summary)
{
    for (int b = 0; b < s->program->buffer_count; b++) {
        ts_loan_order order = { s->machine, s->program, &s->way->division, &s->program->buffers[b],
                                s->way->sources[b] };
        if (order.source && ts_loan_is_needed(s->machine, order.buffer, order.source))
            ts_loan_take(s->builder, &order, &s->host_top, &s->loans[b]);
        summary->bytes_sent += s->loans[b].bytes_sent;
    }
}

static void emit(stage *s, const ts_stage_summary *about)
{
    ts_stage_summary summary = *about;
    summarise(s, &summary);
    ts_patches_occupy(s->builder, &s->way->patches, s->host_top);
    s->host_top += s->way->patches.host_bytes;
    prepare_sinks(s);
    take_loans(s, &summary);
    s->job.awaits = ts_patches_fetch(s->builder, s->machine, &s->way->patches);

    s->job.first_node = (int32_t)s->builder->plan->nodes.count;
    for (int n = 0; n < s->program->node_count; n++)
        ts_builder_node(s->builder, s->program->nodes[n].node);
    for (int device = 0; device < s->machine->device_count; device++) {
        /* How fast a device is can be told only from work that was shared with another. */
        s->job.work = summary.devices > 1
                          ? summary.seconds * (double)summary.devices *
                                (double)ts_box_volume(&s->way->tilings[device].slab) /
                                (double)ts_shape_volume(&summary.anchor)
                          : 0;
        run_tiles(s, device, &summary);
    }
    ts_builder_end_phase(s->builder);
    if (summary.devices > 1)
        s->builder->plan->shared_elements += ts_shape_volume(&summary.anchor);

    merge_shares(s);
    ts_patches_return(s->builder, s->machine, &s->way->patches);
    ts_builder_stage(s->builder, &summary);
}

ts_status ts_stage_emit(ts_builder *builder, ts_way *way, const ts_stage_summary *about)
{
    size_t buffers = (size_t)way->problem.program.buffer_count;
    stage s = { builder,
                way,
                way->machine,
                &way->problem.program,
                ts_calloc((size_t)way->machine->device_count * buffers, sizeof *s.shares),
                ts_calloc(buffers, sizeof *s.loans),
                builder->shelf_tops[TS_SHELF_HOST],
                { .problem = &way->problem,
                  .sources = ts_calloc(2 * buffers, sizeof(ts_endpoint)) } };
    if (s.shares && s.loans && s.job.sources) {
        s.job.sinks = s.job.sources + buffers;
        emit(&s, about);
    } else {
        builder->status = TS_ERR_MEMORY;
    }
    for (size_t b = 0; s.loans && b < buffers; b++)
        ts_free(s.loans[b].rows.at);
    ts_free(s.loans);
    ts_free(s.shares);
    ts_free(s.job.sources);
    return builder->status;
}
