#include "plan/builder.h"

#include <string.h>

#include "core/alloc.h"
#include "core/integer.h"

/* Appends items to a TS_ARRAY, and yields the index of the first. */
#define APPEND(builder, array, items, n) \
    append(builder, &(array).at, &(array).count, &(array).capacity, items, n, sizeof *(array).at)

static int32_t append(ts_builder *builder, void *array, int64_t *count, int64_t *capacity,
                      const void *items, int64_t item_count, size_t size)
{
    if (builder->status == TS_OK && *count + item_count > INT32_MAX)
        builder->status =
            ts_fail(TS_ERR_MEMORY, "the plan has too many steps; raise the device budget");
    if (builder->status == TS_OK && *count + item_count > *capacity)
        builder->status = ts_reserve(array, capacity, *count + item_count, size);
    if (builder->status != TS_OK || item_count == 0)
        return 0;

    char *at;
    memcpy(&at, array, sizeof at);
    memcpy(at + (size_t)*count * size, items, (size_t)item_count * size);
    *count += item_count;
    return (int32_t)(*count - item_count);
}

int32_t ts_builder_box(ts_builder *builder, const ts_box *box)
{
    return APPEND(builder, builder->plan->boxes, box, 1 + 2 * box->rank);
}

int32_t ts_builder_node(ts_builder *builder, const ts_node *node)
{
    return APPEND(builder, builder->plan->nodes, node, 1);
}

void ts_builder_stage(ts_builder *builder, const ts_stage_summary *summary)
{
    APPEND(builder, builder->plan->stages, summary, 1);
}

ts_ref ts_builder_block(ts_builder *builder, ts_block block)
{
    return (ts_ref){ APPEND(builder, builder->plan->blocks, &block, 1), block.box };
}

ts_ref ts_builder_kept_block(ts_builder *builder, ts_block block, const ts_box *box)
{
    block.box = ts_builder_box(builder, box);
    if (block.space >= TS_SPACE_SHELF && block.space <= TS_SPACE_DISK) {
        int64_t bytes = ts_box_bytes(box, block.dtype);
        int64_t *size = &builder->plan->shelf_bytes[block.space - TS_SPACE_SHELF];
        *size = ts_max(*size, block.offset + ts_round_up(bytes, TS_SLOT_ALIGNMENT));
    }
    return ts_builder_block(builder, block);
}

void ts_builder_begin_strand(ts_builder *builder, int device)
{
    builder->strand =
        (ts_strand){ builder->phase, device, .first_step = (int32_t)builder->plan->steps.count };
    builder->history.count = 0;
    memset(builder->lanes, 0, sizeof builder->lanes);
}

void ts_builder_end_strand(ts_builder *builder)
{
    ts_plan *plan = builder->plan;
    if (builder->strand.step_count == 0)
        return;
    APPEND(builder, plan->strands, &builder->strand, 1);
    plan->device_count = (int)ts_max(plan->device_count, builder->strand.device + 1);
}

void ts_builder_end_phase(ts_builder *builder)
{
    builder->phase++;
}

static void merge(ts_progress *into, const int32_t *done)
{
    for (int lane = 0; lane < TS_LANES; lane++)
        into->done[lane] = (int32_t)ts_max(into->done[lane], done[lane]);
}

static ts_progress required_by(const ts_builder *builder, const ts_step *step,
                               const ts_access *accesses, int count)
{
    ts_progress required = { 0 };
    for (int i = 0; i < count; i++) {
        const ts_hazard *hazard = accesses[i].hazard;
        if (hazard && ts_step_writes(step, i)) {
            merge(&required, hazard->last);
        } else if (hazard && hazard->writer) {
            int32_t *done = &required.done[builder->plan->steps.at[hazard->writer - 1].lane];
            *done = (int32_t)ts_max(*done, hazard->writer);
        }
    }
    return required;
}

/* The latest step is waited for first, since it may have waited for the others itself. */
static void add_waits(ts_builder *builder, ts_step *step, const ts_progress *required,
                      ts_progress *known)
{
    for (int lane = 0; lane < TS_STREAMS; lane++)
        step->after[lane] = -1;
    for (;;) {
        int latest = -1;
        for (int lane = 0; lane < TS_STREAMS; lane++)
            if (required->done[lane] > known->done[lane] &&
                (latest < 0 || required->done[lane] > required->done[latest]))
                latest = lane;
        if (latest < 0)
            return;
        int32_t awaited = step->after[latest] = required->done[latest] - 1;
        builder->plan->steps.at[awaited].signals = true;
        merge(known, builder->history.at[awaited - builder->strand.first_step].done);
    }
}

void ts_builder_step(ts_builder *builder, ts_step step, const ts_access *accesses, int count)
{
    if (builder->status != TS_OK)
        return;
    ts_plan *plan = builder->plan;
    ts_progress *known = &builder->lanes[step.lane];
    merge(known, builder->lanes[TS_LANE_HOST].done);
    ts_progress required = required_by(builder, &step, accesses, count);
    add_waits(builder, &step, &required, known);

    step.first_ref = (int32_t)plan->refs.count;
    step.ref_count = count;
    int32_t number = known->done[step.lane] = APPEND(builder, plan->steps, &step, 1) + 1;
    APPEND(builder, builder->history, known, 1);
    builder->strand.step_count++;

    ts_ref refs[TS_MOST_REFS];
    for (int i = 0; i < count; i++) {
        refs[i] = accesses[i].ref;
        ts_hazard *hazard = accesses[i].hazard;
        if (hazard)
            hazard->last[step.lane] = number;
        if (hazard && ts_step_writes(&step, i))
            hazard->writer = number;
    }
    APPEND(builder, plan->refs, refs, count);
}

void ts_builder_copy(ts_builder *builder, ts_lane lane, ts_copy_mode mode, ts_access to,
                     ts_access from)
{
    ts_step step = { .kind = TS_STEP_COPY, .lane = (uint8_t)lane, .mode = (uint8_t)mode };
    ts_builder_step(builder, step, (ts_access[]){ to, from }, mode == TS_COPY_ZERO ? 1 : 2);
}

void ts_builder_zero(ts_builder *builder, ts_lane lane, ts_access to)
{
    ts_builder_copy(builder, lane, TS_COPY_ZERO, to, to);
}

void ts_builder_post(ts_builder *builder, ts_step_kind kind, ts_lane lane, int peer, ts_ref ref)
{
    ts_step step = { .kind = (uint8_t)kind, .lane = (uint8_t)lane, .peer = peer };
    ts_builder_step(builder, step, &(ts_access){ .ref = ref }, 1);
    builder->plan->uses_wire |= lane != TS_LANE_HOST;
    builder->letters += lane == TS_LANE_HOST;
    builder->plan->most_letters = ts_max(builder->plan->most_letters, builder->letters);
}

void ts_builder_await(ts_builder *builder, ts_lane lane)
{
    ts_builder_step(builder, (ts_step){ .kind = TS_STEP_AWAIT, .lane = (uint8_t)lane }, NULL, 0);
    if (lane == TS_LANE_HOST)
        builder->letters = 0;
}

void ts_builder_end_tile(ts_builder *builder)
{
    if (builder->status != TS_OK)
        return;
    builder->plan->steps.at[builder->plan->steps.count - 1].ends_tile = true;
    builder->plan->tiles++;
}

void ts_builder_release(ts_builder *builder)
{
    ts_free(builder->history.at);
}
