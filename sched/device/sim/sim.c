#include "device/sim/sim.h"

#include <stdio.h>

#include "device/cpu/cpu.h"

struct ts_event {
    int32_t deed; /* its latest record, as `after` counts them */
};

ts_status ts_sim_note(ts_device *device, ts_deed deed)
{
    ts_sim_device *sim = (ts_sim_device *)device;
    if (sim->diary.count == INT32_MAX)
        return ts_fail(TS_ERR_ARGUMENT, "the plan has too many steps to simulate; raise a budget");
    TS_TRY_PUSH(sim->diary, deed);
    sim->latest[deed.lane] = (int32_t)sim->diary.count;
    return TS_OK;
}

ts_lane ts_sim_lane_of(const ts_stream *stream)
{
    return (ts_lane)(stream - ((const ts_sim_device *)stream->device)->streams);
}

void ts_sim_clear(ts_device *device)
{
    ts_sim_device *sim = (ts_sim_device *)device;
    sim->diary.count = 0;
    memset(sim->latest, 0, sizeof sim->latest);
}

static ts_status succeed(ts_device *device)
{
    (void)device;
    return TS_OK;
}

static void leave(ts_device *device)
{
    (void)device;
}

static ts_status memory(ts_device *device, int64_t *free_bytes, int64_t *total_bytes)
{
    *free_bytes = *total_bytes = (int64_t)ts_sim_model_of(device)->memory;
    return TS_OK;
}

static bool holds(ts_device *device, const void *address)
{
    (void)device, (void)address;
    return false;
}

static ts_status event_create(ts_device *device, bool timed, ts_event **out)
{
    (void)device, (void)timed;
    *out = ts_calloc(1, sizeof **out);
    return *out ? TS_OK : TS_ERR_MEMORY;
}

static void event_destroy(ts_device *device, ts_event *event)
{
    (void)device;
    ts_free(event);
}

static ts_status mark(ts_device *device, ts_lane lane, int32_t after)
{
    return ts_sim_note(device,
                       (ts_deed){ .kind = TS_DEED_MARK, .lane = (uint8_t)lane, .after = after });
}

static ts_status record(ts_stream *stream, ts_event *event)
{
    TS_TRY(mark(stream->device, ts_sim_lane_of(stream), 0));
    event->deed = ((ts_sim_device *)stream->device)->latest[ts_sim_lane_of(stream)];
    return TS_OK;
}

static ts_status stream_wait(ts_stream *stream, ts_event *event)
{
    return mark(stream->device, ts_sim_lane_of(stream), event->deed);
}

static ts_status event_sync(ts_device *device, ts_event *event)
{
    return mark(device, TS_LANE_HOST, event->deed);
}

static ts_status stream_sync(ts_stream *stream)
{
    return mark(stream->device, TS_LANE_HOST,
                ((ts_sim_device *)stream->device)->latest[ts_sim_lane_of(stream)]);
}

static void destroy(ts_device *device)
{
    ts_cache_destroy(device->kernels);
    ts_free(((ts_sim_device *)device)->diary.at);
    ts_free(device);
}

/* A simulated call takes no memory and times nothing, and run/pretence.c notes its steps. So the
 * functions for those are never called. */
static const ts_device_ops sim_ops = {
    .enter = succeed,
    .leave = leave,
    .memory = memory,
    .holds = holds,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .record = record,
    .wait = stream_wait,
    .follow_caller = succeed,
    .event_sync = event_sync,
    .sync = stream_sync,
    .destroy = destroy,
};

/* The planner is told no more than it would be of the real thing. */
static ts_device_traits traits_of(const ts_sim_model *model, const ts_device_options *options)
{
    if (model->is_cpu)
        return ts_cpu_traits(true, 1);
    return (ts_device_traits){
        .overlaps = true,
        .half_tiles = true,
        .any_matrix = true,
        .alignment = 16,
        .max_tile_elements = INT32_MAX,
        .flops_per_s = ts_sim_flops_per_s(model, options->allow_tf32, false),
        .half_flops_per_s = ts_sim_flops_per_s(model, options->allow_tf32, true),
        .memory_bytes_per_s = model->memory_rate * model->memory_share,
        .link_bytes_per_s = model->link_rate,
        .pack_bytes_per_s = model->host_rate,
        .launch_s = 10e-6,
    };
}

ts_status ts_sim_open(int ordinal, const ts_sim_model *model, const ts_device_options *options,
                      ts_device **out)
{
    *out = NULL;
    ts_sim_device *sim = ts_calloc(1, sizeof *sim);
    if (!sim)
        return TS_ERR_MEMORY;
    ts_device *device = &sim->base;
    *device = (ts_device){ .ops = &sim_ops,
                           .kind = TS_DEVICE_SIM,
                           .family = "sim",
                           .ordinal = ordinal,
                           .options = *options,
                           .traits = traits_of(model, options) };
    device->options.threads = 1;
    sim->model = *model;
    for (int lane = 0; lane < TS_STREAMS; lane++) {
        sim->streams[lane].device = device;
        device->streams[lane] = &sim->streams[lane];
    }
    snprintf(device->name, sizeof device->name, "sim%d", ordinal);
    snprintf(device->model, sizeof device->model, "simulated %s", model->title);

    ts_status status = ts_cache_create(1, &device->kernels);
    if (status == TS_OK)
        *out = device;
    else
        destroy(device);
    return status;
}
