#include "run/stopwatch.h"

#include "core/clock.h"

static ts_status record(ts_device *device, ts_lane lane, ts_event **event)
{
    if (!*event)
        TS_TRY(device->ops->event_create(device, true, event));
    return device->ops->record(device->streams[lane], *event);
}

ts_status ts_stopwatch_start(ts_stopwatch *watch, ts_trace *trace)
{
    watch->trace = trace;
    watch->count = 0;
    TS_TRY(record(watch->device, TS_LANE_COMPUTE, &watch->origin));
    TS_TRY(watch->device->ops->event_sync(watch->device, watch->origin));
    watch->origin_s = ts_now();
    return TS_OK;
}

ts_status ts_stopwatch_begin(ts_stopwatch *watch, const ts_trace_span *span)
{
    if (watch->count == TS_STOPWATCH_LAPS) {
        TS_TRY(ts_stopwatch_collect(watch));
        /* A GPU gives intervals as float32, so the origin must stay near. */
        TS_TRY(ts_stopwatch_start(watch, watch->trace));
    }
    watch->laps[watch->count].span = *span;
    return record(watch->device, span->lane, &watch->laps[watch->count].begin);
}

ts_status ts_stopwatch_end(ts_stopwatch *watch)
{
    int lap = watch->count++;
    return record(watch->device, watch->laps[lap].span.lane, &watch->laps[lap].end);
}

ts_status ts_stopwatch_collect(ts_stopwatch *watch)
{
    ts_device *device = watch->device;
    for (int lap = 0; lap < watch->count; lap++) {
        ts_trace_span *span = &watch->laps[lap].span;
        double delay_s;
        double duration_s;
        TS_TRY(device->ops->event_sync(device, watch->laps[lap].end));
        TS_TRY(device->ops->elapsed(device, watch->origin, watch->laps[lap].begin, &delay_s));
        TS_TRY(device->ops->elapsed(device, watch->laps[lap].begin, watch->laps[lap].end,
                                    &duration_s));
        span->begin_s = watch->origin_s + delay_s;
        span->end_s = span->begin_s + duration_s;
        ts_trace_add(watch->trace, span);
    }
    watch->count = 0;
    return TS_OK;
}

void ts_stopwatch_release(ts_stopwatch *watch)
{
    ts_device *device = watch->device;
    for (int lap = 0; lap < TS_STOPWATCH_LAPS; lap++) {
        if (watch->laps[lap].begin)
            device->ops->event_destroy(device, watch->laps[lap].begin);
        if (watch->laps[lap].end)
            device->ops->event_destroy(device, watch->laps[lap].end);
    }
    if (watch->origin)
        device->ops->event_destroy(device, watch->origin);
}
