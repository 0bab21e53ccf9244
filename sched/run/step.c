#include "run/step.h"

#include <string.h>

#include "core/integer.h"
#include "host/copy.h"
#include "run/far.h"
#include "run/gather.h"
#include "run/place.h"

int64_t ts_step_ref_bytes(const ts_plan *plan, ts_ref ref)
{
    if (ref.block < 0)
        return 0;
    ts_box box = ts_plan_box(plan, ref.box);
    return ts_box_bytes(&box, plan->blocks.at[ref.block].dtype);
}

ts_tile ts_step_tile(const ts_plan *plan, const ts_step *step)
{
    const ts_ref *refs = &plan->refs.at[step->first_ref];
    ts_tile tile = { .node = &plan->nodes.at[step->node],
                     .gradients = step->gradients,
                     .dtype = step->dtype,
                     .output = ts_plan_box(plan, refs[TS_SLOT_OUTPUT].box) };
    for (int i = 0; i < tile.node->input_count; i++)
        tile.inputs[i] = ts_plan_box(plan, refs[TS_SLOT_INPUTS + i].box);
    return tile;
}

static ts_status run_copy(const ts_job *job, ts_device *device, const ts_step *step,
                          const ts_ref *refs)
{
    ts_place to = ts_place_of_ref(job, refs[TS_REF_TO]);
    ts_place from = step->mode == TS_COPY_ZERO ? to : ts_place_of_ref(job, refs[TS_REF_FROM]);
    if (step->lane == TS_LANE_HOST && device->traits.overlaps && !to.on_disk && !from.on_disk) {
        ts_host_copy_uncached(&(ts_copy){ step->mode, to.view, from.view },
                              device->options.threads);
        return TS_OK;
    }
    /* Only a device that works in place is given the disk, and its streams do not lag. */
    if (step->lane == TS_LANE_HOST || to.on_disk || from.on_disk)
        return ts_place_copy(job, step->mode, &to, &from, device->options.threads);
    return device->ops->copy(device->streams[step->lane],
                             &(ts_copy){ step->mode, to.view, from.view });
}

static void *data_of(const ts_job *job, ts_ref ref)
{
    return ref.block < 0 ? NULL : ts_place_of_ref(job, ref).view.data;
}

static ts_status run_transfer(const ts_job *job, ts_stream *stream, const ts_ref *refs)
{
    const ts_plan *plan = job->plan;
    bool to_device = ts_block_is_on_device(&plan->blocks.at[refs[TS_REF_TO].block]);
    int host = to_device ? TS_REF_FROM : TS_REF_TO;
    int device = to_device ? TS_REF_TO : TS_REF_FROM;
    ts_rows rows;
    ts_plan_transfer_rows(plan, refs, &rows);
    int64_t size = (int64_t)ts_dtype_size(plan->blocks.at[refs[host].block].dtype);
    ts_transfer transfer = { .host = data_of(job, refs[host]),
                             .device = data_of(job, refs[device]),
                             .bytes = rows.length * size,
                             .rows = rows.count,
                             .host_pitch_bytes = rows.pitches[host] * size,
                             .device_pitch_bytes = rows.pitches[device] * size,
                             .to_device = to_device };
    return stream->device->ops->transfer(stream, &transfer);
}

static ts_status run_kernel(ts_stream *stream, const void *argument)
{
    const ts_tile_call *call = argument;
    return call->tile.node->op->kernels[stream->device->kind]->run(stream, call);
}

static ts_listed listed_of(const ts_job *job, ts_ref input, ts_ref halo)
{
    if (input.block < 0)
        return (ts_listed){ 0 };
    const ts_plan *plan = job->plan;
    ts_view view = ts_place_of_ref(job, input).view;
    ts_span rows = ts_plan_box(plan, input.box).span[0];
    ts_span sides = halo.block < 0 ? (ts_span){ 0 } : ts_plan_box(plan, halo.box).span[0];
    return (ts_listed){
        .matrix = { view.data, view.dtype, view.strides[0],
                    view.shape.rank > 1 && view.shape.size[1] > 1 ? view.strides[1] : 1 },
        .held = { rows.begin - sides.begin, rows.end - sides.end, -sides.begin, sides.end,
                  data_of(job, halo) },
        .is_whole = plan->blocks.at[input.block].space != TS_SPACE_ARENA,
    };
}

static ts_status run_launch(const ts_job *job, int number, ts_device *device, const ts_step *step,
                            const ts_ref *refs)
{
    const ts_plan *plan = job->plan;
    ts_tile_call call = {
        .tile = ts_step_tile(plan, step),
        .output = data_of(job, refs[TS_SLOT_OUTPUT]),
        .output_gradient = data_of(job, refs[TS_SLOT_OUTPUT_GRADIENT]),
        .workspace = data_of(job, refs[TS_REF_WORKSPACE]),
        .workspace_bytes = ts_step_ref_bytes(plan, refs[TS_REF_WORKSPACE]),
        .seed = job->seed,
        .dropout_seeds = job->dropout_seeds,
    };
    ts_far_link link;
    if (step->ref_count > TS_REF_WHOLE) {
        link = ts_far_link_of(job, number, device->streams[step->lane], refs);
        call.far = &link.far;
    }
    for (int i = 0; i < call.tile.node->input_count; i++) {
        call.inputs[i] = data_of(job, refs[TS_SLOT_INPUTS + i]);
        call.input_gradients[i] = data_of(job, refs[TS_SLOT_INPUT_GRADIENTS + i]);
    }
    const ts_op *op = call.tile.node->op;
    for (int i = 0; i < TS_MAX_LISTED; i++)
        if (op->listed & TS_INPUT(i))
            call.listed[i] = listed_of(job, refs[TS_SLOT_INPUTS + i], refs[TS_REF_HALOS + i]);
    if (op->on_host)
        return op->on_host(&call, device->options.threads);
    return device->ops->launch(device->streams[step->lane], &(ts_launch){ run_kernel, &call });
}

ts_status ts_step_run(const ts_job *job, int number, ts_device *device, const ts_step *step)
{
    const ts_ref *refs = &job->plan->refs.at[step->first_ref];
    if (step->kind == TS_STEP_COPY)
        return run_copy(job, device, step, refs);
    if (step->kind == TS_STEP_TRANSFER)
        return run_transfer(job, device->streams[step->lane], refs);
    if (step->kind == TS_STEP_GATHER)
        return ts_gather_run(job, step, device->options.threads);
    return run_launch(job, number, device, step, refs);
}

int32_t ts_step_prefetch(const ts_job *job, int32_t first, int32_t end)
{
    const ts_plan *plan = job->plan;
    for (; first < end; first++) {
        const ts_step *step = &plan->steps.at[first];
        if (step->kind != TS_STEP_COPY || step->mode == TS_COPY_ZERO)
            continue;
        ts_ref from = plan->refs.at[step->first_ref + TS_REF_FROM];
        if (plan->blocks.at[from.block].space != TS_SPACE_DISK)
            continue;
        ts_place place = ts_place_of_ref(job, from);
        if (!ts_spill_prefetch(job->store->disk, &place.part))
            break;
    }
    return first;
}

ts_trace_span ts_step_describe(const ts_plan *plan, const ts_step *step)
{
    static const char *const copies[] = {
        [TS_COPY_SET] = "copy", [TS_COPY_ADD] = "add", [TS_COPY_ZERO] = "zero"
    };
    static const char *const kinds[] = {
        [TS_STEP_TRANSFER] = "transfer", [TS_STEP_GATHER] = "gather", [TS_STEP_SEND] = "send",
        [TS_STEP_RECEIVE] = "receive",   [TS_STEP_SUM] = "sum",       [TS_STEP_AWAIT] = "await"
    };
    ts_trace_span span = { .name = kinds[step->kind], .lane = step->lane };
    if (step->kind == TS_STEP_COPY)
        span.name = copies[step->mode];
    else if (step->kind == TS_STEP_LAUNCH)
        span.name = plan->nodes.at[step->node].op->name;
    for (int i = 0; i < ts_min(step->ref_count, TS_SLOTS); i++)
        if (ts_step_writes(step, i) || step->kind == TS_STEP_SEND)
            span.bytes += ts_step_ref_bytes(plan, plan->refs.at[step->first_ref + i]);
    return span;
}
