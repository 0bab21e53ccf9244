#include "run/pretence.h"

#include "device/sim/sim.h"
#include "run/step.h"

static double bytes_of(const ts_plan *plan, ts_ref ref)
{
    return (double)ts_step_ref_bytes(plan, ref);
}

static bool is_on_disk(const ts_plan *plan, const ts_step *step)
{
    for (int i = 0; i < step->ref_count; i++) {
        ts_ref ref = plan->refs.at[step->first_ref + i];
        if (ref.block >= 0 && plan->blocks.at[ref.block].space == TS_SPACE_DISK)
            return true;
    }
    return false;
}

/* The bytes that a copy or a gather reads and writes. */
static double copy_traffic(const ts_plan *plan, const ts_step *step, const ts_ref *refs)
{
    double to = bytes_of(plan, refs[TS_REF_TO]);
    if (step->kind == TS_STEP_GATHER)
        return 2 * to;
    if (step->mode == TS_COPY_ZERO)
        return to;
    return bytes_of(plan, refs[TS_REF_FROM]) + (step->mode == TS_COPY_ADD ? 2 : 1) * to;
}

/* A kernel may be given all of a listed input, and reads only the rows that it needs. */
static ts_tile tile_read(const ts_plan *plan, const ts_step *step)
{
    ts_tile tile = ts_step_tile(plan, step);
    for (int i = 0; i < tile.node->input_count; i++)
        if (tile.node->op->listed & TS_INPUT(i))
            tile.inputs[i] = tile.node->op->needs(tile.node, i, &tile.output);
    return tile;
}

/* Every operand is read or written once. */
static double launch_traffic(const ts_plan *plan, const ts_ref *refs, const ts_tile *tile)
{
    double bytes = 0;
    for (int slot = 0; slot < TS_SLOTS; slot++) {
        int input = slot - TS_SLOT_INPUTS;
        if (refs[slot].block >= 0 && input >= 0 && input < tile->node->input_count)
            bytes += (double)ts_box_volume(&tile->inputs[input]) *
                     (double)ts_dtype_size(plan->blocks.at[refs[slot].block].dtype);
        else
            bytes += bytes_of(plan, refs[slot]);
    }
    return bytes;
}

static double arithmetic_seconds(const ts_device *device, const ts_tile *tile)
{
    const ts_sim_model *model = ts_sim_model_of(device);
    const ts_op *op = tile->node->op;
    if (op->on_host)
        return 0;
    if (op->listed)
        return op->flops(tile) / (model->flops * model->sparse_share);
    return op->flops(tile) /
           ts_sim_flops_per_s(model, device->options.allow_tf32, tile->dtype != TS_FLOAT32);
}

static double work_seconds(const ts_plan *plan, const ts_device *device, const ts_step *step)
{
    const ts_sim_model *model = ts_sim_model_of(device);
    const ts_ref *refs = &plan->refs.at[step->first_ref];
    double bytes;
    double arithmetic_s = 0;
    if (step->kind == TS_STEP_LAUNCH) {
        ts_tile tile = tile_read(plan, step);
        bytes = launch_traffic(plan, refs, &tile);
        arithmetic_s = arithmetic_seconds(device, &tile);
    } else {
        bytes = copy_traffic(plan, step, refs);
    }
    /* These two rates are of bytes copied, each of which is read and written. */
    if (step->lane == TS_LANE_HOST)
        return bytes / 2 / (is_on_disk(plan, step) ? model->disk_rate : model->host_rate);
    return model->launch_s + bytes / (model->memory_rate * model->memory_share) + arithmetic_s;
}

ts_status ts_step_pretend(const ts_plan *plan, ts_device *device, const ts_step *step)
{
    static const uint8_t letters[] = { [TS_STEP_SEND] = TS_DEED_SEND,
                                       [TS_STEP_RECEIVE] = TS_DEED_RECEIVE,
                                       [TS_STEP_SUM] = TS_DEED_SUM,
                                       [TS_STEP_AWAIT] = TS_DEED_AWAIT };
    ts_trace_span span = ts_step_describe(plan, step);
    ts_deed deed = { span.name, span.bytes, .lane = step->lane };
    if (ts_step_communicates(step)) {
        deed.kind = letters[step->kind];
        deed.peer = step->peer;
        deed.between_ranks = true;
    } else if (step->kind == TS_STEP_TRANSFER) {
        int32_t to = plan->refs.at[step->first_ref + TS_REF_TO].block;
        deed.kind = ts_block_is_on_device(&plan->blocks.at[to]) ? TS_DEED_LOAD : TS_DEED_STORE;
    } else {
        deed.seconds = work_seconds(plan, device, step);
    }
    return ts_sim_note(device, deed);
}
