#include "run/step.h"

#include <string.h>

#include "core/integer.h"
#include "host/copy.h"

static ts_view view_of(const ts_job *job, ts_ref ref)
{
    const ts_block *block = &job->plan->blocks.at[ref.block];
    ts_box frame = ts_plan_box(job->plan, block->box);
    ts_box box = ts_plan_box(job->plan, ref.box);
    ts_view whole = ts_tile_view(NULL, block->dtype, &frame);
    if (block->space == TS_SPACE_OPERAND) {
        const ts_tensor *tensor = &job->operands[block->offset];
        whole.data = tensor->data;
        whole.byte_swapped = tensor->byte_swapped;
        memcpy(whole.strides, tensor->strides, sizeof whole.strides);
    } else if (ts_box_volume(&frame) > 0) {
        whole.data = job->arenas[block->space][ts_max(block->owner.device, 0)] + block->offset;
    }
    return ts_view_crop(&whole, &frame, &box);
}

static int64_t bytes_of(const ts_plan *plan, ts_ref ref)
{
    if (ref.block < 0)
        return 0;
    ts_box box = ts_plan_box(plan, ref.box);
    return ts_box_volume(&box) * (int64_t)ts_dtype_size(plan->blocks.at[ref.block].dtype);
}

static ts_status run_copy(const ts_job *job, ts_device *device, const ts_step *step,
                          const ts_ref *refs)
{
    ts_copy copy = { .mode = step->mode, .to = view_of(job, refs[TS_REF_TO]) };
    if (copy.mode != TS_COPY_ZERO)
        copy.from = view_of(job, refs[TS_REF_FROM]);
    if (step->lane != TS_LANE_HOST)
        return device->ops->copy(device->streams[step->lane], &copy);
    ts_host_copy(&copy, device->options.threads);
    return TS_OK;
}

static ts_status run_transfer(const ts_job *job, ts_stream *stream, const ts_ref *refs)
{
    bool to_device = job->plan->blocks.at[refs[TS_REF_TO].block].space == TS_TIER_DEVICE;
    ts_transfer transfer = { .host = view_of(job, refs[to_device ? TS_REF_FROM : TS_REF_TO]).data,
                             .device = view_of(job, refs[to_device ? TS_REF_TO : TS_REF_FROM]).data,
                             .bytes = bytes_of(job->plan, refs[TS_REF_TO]),
                             .to_device = to_device };
    return stream->device->ops->transfer(stream, &transfer);
}

static ts_status run_kernel(ts_stream *stream, const void *argument)
{
    const ts_tile_call *call = argument;
    return call->tile.node->op->kernels[stream->device->kind]->run(stream, call);
}

static void *data_of(const ts_job *job, ts_ref ref)
{
    return ref.block < 0 ? NULL : view_of(job, ref).data;
}

static ts_status run_launch(const ts_job *job, ts_stream *stream, const ts_step *step,
                            const ts_ref *refs)
{
    const ts_plan *plan = job->plan;
    ts_tile_call call = {
        .tile = { .node = &plan->nodes.at[step->node],
                  .gradients = step->gradients,
                  .dtype = step->dtype,
                  .output = ts_plan_box(plan, refs[TS_SLOT_OUTPUT].box) },
        .output = data_of(job, refs[TS_SLOT_OUTPUT]),
        .output_gradient = data_of(job, refs[TS_SLOT_OUTPUT_GRADIENT]),
        .workspace = data_of(job, refs[TS_REF_WORKSPACE]),
        .workspace_bytes = bytes_of(plan, refs[TS_REF_WORKSPACE]),
    };
    for (int i = 0; i < call.tile.node->input_count; i++) {
        call.tile.inputs[i] = ts_plan_box(plan, refs[TS_SLOT_INPUTS + i].box);
        call.inputs[i] = data_of(job, refs[TS_SLOT_INPUTS + i]);
        call.input_gradients[i] = data_of(job, refs[TS_SLOT_INPUT_GRADIENTS + i]);
    }
    return stream->device->ops->launch(stream, &(ts_launch){ run_kernel, &call });
}

ts_status ts_step_run(const ts_job *job, ts_device *device, const ts_step *step)
{
    const ts_ref *refs = &job->plan->refs.at[step->first_ref];
    if (step->kind == TS_STEP_COPY)
        return run_copy(job, device, step, refs);
    if (step->kind == TS_STEP_TRANSFER)
        return run_transfer(job, device->streams[step->lane], refs);
    return run_launch(job, device->streams[step->lane], step, refs);
}

ts_trace_span ts_step_describe(const ts_plan *plan, const ts_step *step)
{
    static const char *const copies[] = {
        [TS_COPY_SET] = "copy", [TS_COPY_ADD] = "add", [TS_COPY_ZERO] = "zero"
    };
    ts_trace_span span = { .name = copies[step->mode], .lane = step->lane };
    if (step->kind == TS_STEP_TRANSFER)
        span.name = "transfer";
    else if (step->kind == TS_STEP_LAUNCH)
        span.name = plan->nodes.at[step->node].op->name;
    for (int i = 0; i < ts_min(step->ref_count, TS_SLOTS); i++)
        if (ts_step_writes(step, i))
            span.bytes += bytes_of(plan, plan->refs.at[step->first_ref + i]);
    return span;
}
