#include "run/worker.h"

#include <stdio.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "run/pretence.h"
#include "run/step.h"

/* Other ranks should hear of a failure before their wires do, or they would take it for their own.
 */
#define NOTICE_HEAD_START_NS 50000000

/* One run of a worker. */
typedef struct shift {
    ts_worker *worker;
    ts_job *job;
    int number; /* of its device, in the plan */
    int64_t tiles;
    /* Sets of streams: those with steps in this phase, and for each lane those whose earlier phases
     * it has yet to wait for. */
    unsigned used, unawaited[TS_LANES];
} shift;

static ts_event **event_of(ts_worker *worker, int lane, int32_t step)
{
    return &worker->events[lane][step % TS_WORKER_EVENTS];
}

static ts_status await_event(ts_device *device, int lane, ts_event *event)
{
    return lane == TS_LANE_HOST ? device->ops->event_sync(device, event)
                                : device->ops->wait(device->streams[lane], event);
}

static ts_status await_earlier_phases(shift *s, int lane)
{
    for (int stream = 0; stream < TS_STREAMS; stream++)
        if (stream != lane && s->unawaited[lane] & s->unawaited[TS_LANE_HOST] & 1U << stream)
            TS_TRY(await_event(s->worker->device, lane, s->worker->phase_ends[stream]));
    s->unawaited[lane] = 0;
    return TS_OK;
}

static ts_status await_earlier_loads(shift *s)
{
    if (!(s->unawaited[TS_LANE_HOST] & 1U << TS_LANE_IN))
        return TS_OK;
    s->unawaited[TS_LANE_HOST] &= ~(1U << TS_LANE_IN);
    return await_event(s->worker->device, TS_LANE_HOST, s->worker->phase_ends[TS_LANE_IN]);
}

static ts_status await(shift *s, const ts_strand *strand, const ts_step *step)
{
    /* A kernel that roams has the host copy parts of whole tensors for it. */
    int waiter = step->ref_count > TS_REF_WHOLE ? TS_LANE_HOST : step->lane;
    TS_TRY(strand->is_early ? await_earlier_loads(s) : await_earlier_phases(s, waiter));
    for (int lane = 0; lane < TS_STREAMS; lane++)
        if (step->after[lane] >= 0)
            TS_TRY(await_event(s->worker->device, step->lane,
                               *event_of(s->worker, lane, step->after[lane])));
    return TS_OK;
}

static ts_status announce(ts_device *device, int lane, ts_event **event)
{
    if (!*event)
        TS_TRY(device->ops->event_create(device, false, event));
    return device->ops->record(device->streams[lane], *event);
}

static ts_status end_phase(shift *s)
{
    for (int stream = 0; stream < TS_STREAMS; stream++)
        if (s->used & 1U << stream)
            TS_TRY(announce(s->worker->device, stream, &s->worker->phase_ends[stream]));
    for (int lane = 0; lane < TS_LANES; lane++)
        s->unawaited[lane] |= s->used;
    s->used = 0;
    return TS_OK;
}

static ts_status pace(ts_worker *worker, const ts_step *step, int64_t tile)
{
    ts_event **event = &worker->tile_ends[tile % TS_TILES_AHEAD];
    if (tile >= TS_TILES_AHEAD)
        TS_TRY(worker->device->ops->event_sync(worker->device, *event));
    return announce(worker->device, step->lane, event);
}

static ts_status run_step(const shift *s, const ts_step *step)
{
    if (s->job->is_simulated && (!ts_step_communicates(step) || step->lane == TS_LANE_HOST))
        return ts_step_pretend(s->job->plan, s->worker->device, step);
    return ts_step_communicates(step) ? ts_post_run(s->job, s->number, &s->worker->outbox, step)
                                      : ts_step_run(s->job, s->number, s->worker->device, step);
}

static ts_status run_timed(const shift *s, const ts_step *step)
{
    ts_worker *worker = s->worker;
    const ts_job *job = s->job;
    ts_trace_span span = ts_step_describe(job->plan, step);
    span.device = job->devices[s->number];
    if (step->lane == TS_LANE_HOST) {
        span.begin_s = ts_now();
        TS_TRY(run_step(s, step));
        span.end_s = ts_now();
        ts_trace_add(job->trace, &span);
        return TS_OK;
    }
    TS_TRY(ts_stopwatch_begin(worker->stopwatch, &span));
    TS_TRY(run_step(s, step));
    return ts_stopwatch_end(worker->stopwatch);
}

static ts_status start_stopwatch(ts_worker *worker, ts_trace *trace)
{
    if (!worker->stopwatch)
        worker->stopwatch = ts_calloc(1, sizeof *worker->stopwatch);
    if (!worker->stopwatch)
        return TS_ERR_MEMORY;
    worker->stopwatch->device = worker->device;
    return ts_stopwatch_start(worker->stopwatch, trace);
}

static ts_status issue_strand(shift *s, const ts_strand *strand)
{
    ts_worker *worker = s->worker;
    ts_job *job = s->job;
    int32_t end = strand->first_step + strand->step_count;
    int32_t fetched = job->store->disk ? 0 : end;
    for (int32_t i = strand->first_step; i < end; i++) {
        const ts_step *step = &job->plan->steps.at[i];
        if (job->stopping)
            return TS_ERR_CANCELLED;
        fetched = ts_step_prefetch(job, fetched > i ? fetched : i, end);
        TS_TRY(await(s, strand, step));
        s->used |= 1U << step->lane;
        TS_TRY(job->trace ? run_timed(s, step) : run_step(s, step));
        if (step->signals)
            TS_TRY(announce(worker->device, step->lane, event_of(worker, step->lane, i)));
        if (!step->ends_tile)
            continue;
        TS_TRY(pace(worker, step, s->tiles++));
        job->tiles_done++;
        if (s->number == 0)
            ts_job_report_progress(job);
    }
    return TS_OK;
}

static ts_status issue_lap(shift *s, const ts_strand *strand)
{
    ts_worker *worker = s->worker;
    TS_TRY(await_earlier_phases(s, TS_LANE_COMPUTE));
    TS_TRY(ts_laps_mark(&worker->laps, worker->device));
    TS_TRY(issue_strand(s, strand));
    s->job->work_done[s->number] += strand->work;
    return ts_laps_mark(&worker->laps, worker->device);
}

static ts_status issue(shift *s, const ts_strand *strands, int count)
{
    ts_worker *worker = s->worker;
    if (s->job->trace)
        TS_TRY(start_stopwatch(worker, s->job->trace));
    for (int i = 0; i < count; i++) {
        if (strands[i].device != s->number)
            continue;
        TS_TRY(end_phase(s));
        TS_TRY((s->job->times_devices && strands[i].work > 0 ? issue_lap
                                                             : issue_strand)(s, &strands[i]));
    }
    return s->job->trace ? ts_stopwatch_collect(worker->stopwatch) : TS_OK;
}

static ts_status drain(ts_worker *worker)
{
    ts_device *device = worker->device;
    ts_status status = TS_OK;
    for (int lane = 0; lane < TS_STREAMS && status == TS_OK; lane++)
        status = device->ops->sync(device->streams[lane]);
    worker->unsettled = status != TS_OK && !device->is_dead;
    return status;
}

/* A device that waits on a wire may be waiting for a member that has given up. */
static ts_status watch(void *user)
{
    const shift *s = user;
    ts_wire *wire = s->job->wires[s->number];
    if (s->number == 0)
        ts_job_mind_ranks(s->job);
    if (!wire)
        return TS_OK;
    return s->job->stopping ? TS_ERR_CANCELLED : wire->ops->check(wire);
}

/* Queued work uses the caller's memory, so it is waited for after a failure too. */
static ts_status wind_up(shift *s, ts_status status)
{
    ts_worker *worker = s->worker;
    ts_wire *wire = s->job->wires[s->number];
    bool was_stopping = atomic_exchange(&s->job->stopping, true);
    char first_failure[TS_MESSAGE_BYTES];
    snprintf(first_failure, sizeof first_failure, "%s", ts_error_message());
    if (s->number == 0)
        ts_job_mind_ranks(s->job);
    if (wire) {
        if (s->job->team && !was_stopping)
            nanosleep(&(struct timespec){ .tv_nsec = NOTICE_HEAD_START_NS }, NULL);
        wire->ops->cut(wire);
        worker->device->watch = (ts_watch){ 0 };
        /* Once one member has cut its end, the others' failures only repeat that. */
        status = was_stopping ? TS_ERR_CANCELLED : status;
    }
    ts_status drained = drain(worker);
    if (drained != TS_OK && status != TS_ERR_DEVICE && status != TS_ERR_RANK)
        return drained;
    return ts_fail(status, "%s", first_failure);
}

ts_status ts_worker_run(ts_worker *worker, ts_job *job, int number, const ts_strand *strands,
                        int count)
{
    ts_device *device = worker->device;
    shift s = { worker, job, .number = number };
    ts_site_enter(&device->site, device->options.threads);
    TS_TRY(device->ops->enter(device));
    device->watch = (ts_watch){ watch, &s };
    worker->laps.used = worker->outbox.posts.count = worker->outbox.sums.count = 0;

    ts_status status = issue(&s, strands, count);
    bool is_issued = status == TS_OK;
    if (is_issued)
        status = drain(worker);
    if (status == TS_OK)
        status = ts_laps_collect(&worker->laps, device, &job->busy_seconds[number]);
    if (status != TS_OK && (!is_issued || job->wires[number]))
        status = wind_up(&s, status);
    device->watch = (ts_watch){ 0 };
    device->ops->leave(device);
    return status;
}

ts_status ts_worker_settle(ts_worker *worker)
{
    if (!worker->unsettled)
        return TS_OK;
    TS_TRY(worker->device->ops->enter(worker->device));
    ts_status status = drain(worker);
    worker->device->ops->leave(worker->device);
    return status;
}

static void destroy_events(ts_device *device, ts_event **events, int count)
{
    for (int i = 0; i < count; i++)
        if (events[i])
            device->ops->event_destroy(device, events[i]);
}

void ts_worker_release(ts_worker *worker)
{
    ts_device *device = worker->device;
    if (device->ops->enter(device) == TS_OK) {
        for (int lane = 0; lane < TS_STREAMS; lane++)
            destroy_events(device, worker->events[lane], TS_WORKER_EVENTS);
        destroy_events(device, worker->tile_ends, TS_TILES_AHEAD);
        destroy_events(device, worker->phase_ends, TS_STREAMS);
        ts_laps_release(&worker->laps, device);
        if (worker->stopwatch)
            ts_stopwatch_release(worker->stopwatch);
        device->ops->leave(device);
    }
    ts_free(worker->stopwatch);
    ts_free(worker->laps.events.at);
    ts_outbox_release(&worker->outbox);
}
