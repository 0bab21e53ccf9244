/* Each tile is loaded and launched before the tile ahead of it is stored, and the worker unpacks a
 * store only once it needs that staging memory again. So the device has work while it waits. */
#include "plan/pipeline.h"

#include "core/integer.h"
#include "plan/listing.h"

/* A set of slots, and the tile that the latest of them holds. */
typedef struct rotation {
    int next;
    ts_hazard hazards[2];
    bool holds;
    ts_parcel parcel;
} rotation;

typedef struct buffer_state {
    rotation work, sums;
    bool leaving; /* a finished tile, which is stored after the current one is launched */
    ts_parcel leaver;
    ts_listing listing;
} buffer_state;

typedef struct pipeline {
    ts_builder *builder;
    const ts_pipeline_job *job;
    const ts_program *program;
    ts_router router;
    ts_ref workspace;
    buffer_state *buffers;

    /* Of the current tile. */
    ts_box regions[TS_MAX_REGIONS];
    int32_t boxes[TS_MAX_REGIONS];
} pipeline;

static bool holds_box(const rotation *r, const ts_box *box)
{
    return r->holds && ts_box_equal(&r->parcel.box, box);
}

static void take_slot(pipeline *p, int index, const ts_slots *slots, ts_dtype dtype, rotation *r)
{
    const ts_buffer *buffer = &p->program->buffers[index];
    int slot = r->next;
    r->next = (slot + 1) % slots->count;
    ts_block block = { .offset = slots->offset + slot * slots->bytes,
                       .device = p->job->device,
                       .tensor = (int32_t)buffer->tensor,
                       .box = p->boxes[buffer->region],
                       .space = TS_SPACE_ARENA,
                       .dtype = (uint8_t)dtype };
    r->holds = true;
    r->parcel = (ts_parcel){ .access = { ts_builder_block(p->builder, block), &r->hazards[slot] },
                             .box = p->regions[buffer->region],
                             .tensor = buffer->tensor,
                             .dtype = dtype,
                             .fresh = p->regions[buffer->region] };
}

static void store_leaver(pipeline *p, int index)
{
    buffer_state *state = &p->buffers[index];
    if (state->leaving)
        ts_router_store(&p->router, &state->leaver, &p->job->sinks[index]);
    state->leaving = false;
}

/* The held tile is complete. With one slot it must go now; with two it can wait. */
static void retire(pipeline *p, int index, const ts_slots *slots, rotation *r)
{
    if (!r->holds)
        return;
    p->buffers[index].leaver = r->parcel;
    p->buffers[index].leaving = true;
    r->holds = false;
    if (slots->count == 1)
        store_leaver(p, index);
}

static void prepare_listed(pipeline *p, int index)
{
    const ts_buffer *buffer = &p->program->buffers[index];
    const ts_program_node *lister = &p->program->nodes[buffer->lister];
    const ts_placement *placement = &p->job->tiling->placements[index];
    const ts_endpoint *source = &p->job->sources[index];
    buffer_state *state = &p->buffers[index];
    ts_box *box = &p->regions[buffer->region];
    if (placement->direct) {
        box->span[0] = (ts_span){ 0, source->shape->size[0] };
        p->boxes[buffer->region] = ts_builder_box(p->builder, box);
        state->work.parcel.access.ref.block = source->block;
        return;
    }
    bool is_new = ts_listing_advance(&state->listing, p->builder, lister->node,
                                     &p->regions[lister->output_region], box);
    p->boxes[buffer->region] = ts_builder_box(p->builder, box);
    if (!is_new || ts_box_volume(box) == 0)
        return;
    p->router.summary->read_elements += ts_box_volume(box);
    take_slot(p, index, &placement->work, buffer->dtype, &state->work);
    if (lister->node->op->list) {
        ts_listing_load(&state->listing, &p->router, source, &placement->halo, &state->work.parcel);
        return;
    }
    if (source->loan) {
        ts_router_gather(&p->router, source,
                         ts_loan_list(p->builder, source->loan, state->listing.held, 0,
                                      lister->node->op->order(lister->node),
                                      (ts_span){ 0, ts_span_size(box->span[0]) }),
                         &state->work.parcel);
        return;
    }
    int list = 0;
    while (p->program->buffers[list].region != lister->input_regions[1])
        list++;
    ts_ref rows = { p->job->sources[list].block, p->boxes[lister->input_regions[1]] };
    ts_router_gather(&p->router, source, rows, &state->work.parcel);
}

/* Gives a buffer its memory for the current tile. */
static void prepare(pipeline *p, int index)
{
    const ts_buffer *buffer = &p->program->buffers[index];
    const ts_placement *placement = &p->job->tiling->placements[index];
    const ts_box *box = &p->regions[buffer->region];
    rotation *work = &p->buffers[index].work;
    if (buffer->lister >= 0) {
        prepare_listed(p, index);
        return;
    }
    if (ts_box_volume(box) == 0 || (buffer->loaded && holds_box(work, box)))
        return;
    if (ts_buffer_is_data(buffer))
        p->router.summary->read_elements += ts_box_volume(box);

    const ts_endpoint *tensor = buffer->loaded ? p->job->sources : p->job->sinks;
    if (placement->direct && ts_endpoint_holds(&tensor[index], box)) {
        work->holds = buffer->loaded;
        work->parcel = (ts_parcel){ .access.ref = { tensor[index].block, p->boxes[buffer->region] },
                                    .box = *box };
        return;
    }
    take_slot(p, index, &placement->work, buffer->dtype, work);
    if (buffer->loaded)
        ts_router_load(&p->router, &p->job->sources[index], &work->parcel);
}

static ts_access region_of(const pipeline *p, int buffer, int region)
{
    ts_access access = { .ref.block = -1 };
    if (buffer >= 0 && ts_box_volume(&p->regions[region]) > 0)
        access = p->buffers[buffer].work.parcel.access;
    access.ref.box = p->boxes[region];
    return access;
}

static void copy(pipeline *p, const ts_program_launch *what)
{
    ts_access to = region_of(p, what->buffers[TS_SLOT_OUTPUT], what->region);
    if (to.ref.block >= 0)
        ts_builder_copy(p->builder, TS_LANE_COMPUTE, (ts_copy_mode)what->mode, to,
                        region_of(p, what->buffers[TS_SLOT_INPUTS], what->region));
}

static ts_access whole_of(const pipeline *p, const ts_endpoint *tensors, int buffer)
{
    if (buffer < 0 || p->builder->status != TS_OK)
        return (ts_access){ .ref = { -1, -1 } };
    int32_t block = tensors[buffer].block;
    return (ts_access){ .ref = { block, p->builder->plan->blocks.at[block].box } };
}

static void launch(pipeline *p, const ts_program_launch *what)
{
    const ts_program_node *node = &p->program->nodes[what->node];
    bool runs = ts_box_volume(&p->regions[node->output_region]) > 0;

    ts_access accesses[TS_MOST_REFS];
    for (int slot = 0; slot < TS_SLOTS; slot++) {
        int input = slot < TS_SLOT_OUTPUT ? slot : slot - TS_SLOT_INPUT_GRADIENTS;
        int region = input < 0 ? node->output_region : node->input_regions[input];
        accesses[slot] = region_of(p, what->buffers[slot], region);
        /* Where a later node sees only padding, this one has no output but still has weights. */
        if (!runs && accesses[slot].ref.block >= 0 && ts_slot_is_written(slot, what->gradients))
            ts_builder_zero(p->builder, TS_LANE_COMPUTE, accesses[slot]);
    }
    accesses[TS_REF_WORKSPACE] = (ts_access){ .ref = p->workspace };
    const ts_op *op = node->node->op;
    int count = op->roams ? TS_MOST_REFS : op->listed ? TS_REF_WHOLE : TS_REF_HALOS;
    for (int i = 0; i < TS_MAX_LISTED; i++) {
        const ts_listing *listing =
            what->buffers[i] < 0 ? NULL : &p->buffers[what->buffers[i]].listing;
        accesses[TS_REF_HALOS + i] =
            listing && accesses[i].ref.block >= 0 && ts_listing_has_halo(listing)
                ? listing->halo
                : (ts_access){ .ref = { -1, -1 } };
    }
    if (count == TS_MOST_REFS) {
        accesses[TS_REF_WHOLE] = whole_of(p, p->job->sources, what->buffers[TS_SLOT_INPUTS]);
        accesses[TS_REF_WHOLE_GRADIENT] =
            whole_of(p, p->job->sinks, what->buffers[TS_SLOT_INPUT_GRADIENTS]);
    }

    ts_step step = { .kind = TS_STEP_LAUNCH,
                     .lane = TS_LANE_COMPUTE,
                     .node = p->job->first_node + what->node,
                     .gradients = (uint8_t)what->gradients,
                     .dtype = (uint8_t)p->program->dtype };
    if (runs)
        ts_builder_step(p->builder, step, accesses, count);
}

static void accumulate(pipeline *p, int index)
{
    const ts_slots *slots = &p->job->tiling->placements[index].sums;
    const ts_box *box = &p->regions[p->program->buffers[index].region];
    buffer_state *state = &p->buffers[index];
    if (!slots->count || ts_box_volume(box) == 0)
        return;
    bool continues = holds_box(&state->sums, box);
    if (!continues) {
        retire(p, index, slots, &state->sums);
        take_slot(p, index, slots, ts_buffer_sum_dtype(&p->program->buffers[index]), &state->sums);
    }
    ts_builder_copy(p->builder, TS_LANE_COMPUTE, continues ? TS_COPY_ADD : TS_COPY_SET,
                    state->sums.parcel.access, state->work.parcel.access);
}

static void store_leavers(pipeline *p)
{
    for (int b = 0; b < p->program->buffer_count; b++)
        store_leaver(p, b);
}

/* Marks the tiles that buffers still hold as complete: the sums too, if no tile follows. */
static void retire_all(pipeline *p, bool sums_too)
{
    for (int b = 0; b < p->program->buffer_count; b++) {
        const ts_placement *placement = &p->job->tiling->placements[b];
        if (p->program->buffers[b].stored && !placement->sums.count)
            retire(p, b, &placement->work, &p->buffers[b].work);
        else if (sums_too)
            retire(p, b, &placement->sums, &p->buffers[b].sums);
    }
}

/* Most regions of a tile have the box of an earlier one, or are weights that stay as they were. */
static int32_t record_box(const pipeline *p, int region)
{
    const ts_box *box = &p->regions[region];
    size_t bytes = (size_t)(1 + 2 * box->rank) * sizeof(int64_t);
    const ts_plan *plan = p->builder->plan;
    if (p->boxes[region] >= 0 && p->builder->status == TS_OK &&
        !memcmp(&plan->boxes.at[p->boxes[region]], box, bytes))
        return p->boxes[region];
    for (int r = region - 1; r >= 0 && r >= region - TS_MAX_INPUTS; r--)
        if (ts_box_equal(&p->regions[r], box))
            return p->boxes[r];
    return ts_builder_box(p->builder, box);
}

/* `earlier` is the box of the tile before this one along some axis. It ends on the axis on which it
 * differs; if there is none, it has reached everything. */
static void leave_out(ts_parcel *parcel, const ts_box *earlier)
{
    int axis = 0;
    while (axis < earlier->rank - 1 &&
           !memcmp(&earlier->span[axis], &parcel->box.span[axis], sizeof(ts_span)))
        axis++;
    ts_span *fresh = &parcel->fresh.span[axis];
    fresh->begin = ts_max(fresh->begin, earlier->span[axis].end);
}

static void find_fresh_parts(pipeline *p, int64_t tile)
{
    const ts_tiling *tiling = p->job->tiling;
    bool any = false;
    for (int b = 0; b < p->program->buffer_count; b++)
        any |= tiling->placements[b].sweeps;

    int64_t step = 1;
    for (int i = 0; any && i < tiling->grid.rank; step *= tiling->grid.size[tiling->order[i++]]) {
        if (tile / step % tiling->grid.size[tiling->order[i]] == 0)
            continue;
        ts_box anchor = ts_tiling_anchor(tiling, tile - step);
        ts_box regions[TS_MAX_REGIONS];
        ts_program_regions(p->program, &anchor, regions);
        for (int b = 0; b < p->program->buffer_count; b++)
            if (tiling->placements[b].sweeps)
                leave_out(&p->buffers[b].work.parcel, &regions[p->program->buffers[b].region]);
    }
}

static void find_regions(pipeline *p, int64_t tile)
{
    ts_box anchor = ts_tiling_anchor(p->job->tiling, tile);
    ts_program_regions(p->program, &anchor, p->regions);
}

static void emit_tile(pipeline *p, int64_t tile)
{
    const ts_program *program = p->program;
    for (int r = 0; r < program->region_count; r++)
        p->boxes[r] = record_box(p, r);

    for (int b = 0; b < program->buffer_count; b++)
        prepare(p, b);
    find_fresh_parts(p, tile);
    for (const ts_program_launch *l = program->launches;
         l < program->launches + program->launch_count; l++)
        (l->node < 0 ? copy : launch)(p, l);
    for (int b = 0; b < program->buffer_count; b++)
        accumulate(p, b);
    ts_builder_end_tile(p->builder);
    store_leavers(p);
    retire_all(p, false);
}

/* Whether the current tile loads something that another rank's host has. */
static bool needs_letters(const pipeline *p)
{
    for (int b = 0; b < p->program->buffer_count; b++) {
        const ts_buffer *buffer = &p->program->buffers[b];
        const ts_endpoint *source = &p->job->sources[b];
        if (buffer->loaded && buffer->lister < 0 && !source->storage->on_device &&
            ts_box_volume(&p->regions[buffer->region]) > 0 &&
            !ts_endpoint_holds(source, &p->regions[buffer->region]))
            return true;
    }
    return false;
}

/* Some stores rely on the order of tiles: a sweep, and a sum that is set when its run of tiles
 * ends.
 */
static bool may_reorder(const pipeline *p)
{
    for (int b = 0; b < p->program->buffer_count; b++) {
        const ts_placement *placement = &p->job->tiling->placements[b];
        if (placement->sweeps ||
            (placement->sums.count && !placement->adds && placement->visits > 1 &&
             placement->visits < (double)p->job->tiling->tiles))
            return false;
    }
    return true;
}

/* The tiles that need no letters go first, while those travel. */
static void emit_tiles(pipeline *p)
{
    int64_t tiles = p->job->tiling->tiles;
    int64_t first_put_off = p->job->awaits ? tiles : 0;
    bool reorders = p->job->awaits && tiles > 0 && may_reorder(p);
    for (int64_t tile = 0; tile < (reorders ? tiles : first_put_off); tile++) {
        find_regions(p, tile);
        if (needs_letters(p))
            first_put_off = ts_min(first_put_off, tile);
        else if (p->builder->status == TS_OK)
            emit_tile(p, tile);
    }
    if (p->job->awaits)
        ts_builder_await(p->builder, TS_LANE_HOST);
    for (int64_t tile = first_put_off; tile < tiles && p->builder->status == TS_OK; tile++) {
        find_regions(p, tile);
        if (!reorders || needs_letters(p))
            emit_tile(p, tile);
    }
}

static void size_staging(pipeline *p)
{
    const ts_stage_problem *problem = p->job->problem;
    int64_t relay_bytes = 0;
    int64_t in_bytes = 0;
    int64_t out_bytes = 0;
    double traffic_bytes = 0;
    for (int b = 0; b < p->program->buffer_count; b++) {
        const ts_buffer *buffer = &p->program->buffers[b];
        const ts_placement *placement = &p->job->tiling->placements[b];
        if (buffer->roamed && !problem->machine->traits.in_place)
            relay_bytes = TS_FAR_BYTES;
        if (buffer->loaded || buffer->stored)
            traffic_bytes += placement->visits * (double)placement->work.bytes;
        if (buffer->loaded && !ts_machine_reaches(problem->machine, problem->sources[b]))
            in_bytes = ts_max(in_bytes, ts_max(placement->work.bytes, placement->halo.bytes));
        if (buffer->stored && !ts_machine_reaches(problem->machine, problem->sinks[b]))
            out_bytes = ts_max(out_bytes, ts_max(placement->work.bytes, placement->sums.bytes));
    }
    ts_router_stage(&p->router, relay_bytes, in_bytes, out_bytes, traffic_bytes);
}

static ts_ref workspace_of(ts_builder *builder, const ts_pipeline_job *job)
{
    ts_box bytes = { 1, { { 0, job->tiling->bytes_by_tag[TS_TAG_WORKSPACE] } } };
    ts_block block = { .offset = job->tiling->workspace_offset,
                       .device = job->device,
                       .tensor = -1,
                       .box = ts_builder_box(builder, &bytes),
                       .space = TS_SPACE_ARENA,
                       .dtype = TS_UINT8 };
    return bytes.span[0].end ? ts_builder_block(builder, block) : (ts_ref){ -1, block.box };
}

void ts_pipeline_emit(ts_builder *builder, const ts_pipeline_job *job, ts_stage_summary *summary)
{
    pipeline p = {
        .builder = builder,
        .job = job,
        .program = &job->problem->program,
        .router = { .builder = builder,
                    .machine = job->problem->machine,
                    .summary = summary,
                    .device = job->device },
        .workspace = workspace_of(builder, job),
        .buffers = ts_calloc((size_t)job->problem->program.buffer_count, sizeof *p.buffers),
    };
    if (!p.buffers) {
        builder->status = TS_ERR_MEMORY;
        return;
    }
    memset(p.boxes, -1, sizeof p.boxes);
    if (job->tiling->tiles > 0)
        size_staging(&p);
    for (int b = 0; b < p.program->buffer_count; b++)
        p.router.stores_in_line |= p.program->buffers[b].roamed && p.program->buffers[b].stored;

    ts_builder_begin_strand(builder, job->device);
    builder->strand.work = job->work;
    emit_tiles(&p);
    if (job->tiling->tiles > 0)
        retire_all(&p, true);
    store_leavers(&p);
    ts_router_drain(&p.router);
    ts_builder_end_strand(builder);
    for (int b = 0; b < p.program->buffer_count; b++)
        ts_listing_release(&p.buffers[b].listing);
    ts_free(p.buffers);
}
