/* Timing a device's queued steps for the trace, with events, so that the times are the device's. */
#ifndef TS_RUN_STOPWATCH_H
#define TS_RUN_STOPWATCH_H

#include "run/trace.h"

#define TS_STOPWATCH_LAPS 512

/* Starts zeroed but for `device`. Its functions are called on the entered device. */
typedef struct ts_stopwatch {
    ts_device *device;
    ts_trace *trace;
    ts_event *origin;
    double origin_s;
    int count;
    struct {
        ts_event *begin, *end;
        ts_trace_span span;
    } laps[TS_STOPWATCH_LAPS];
} ts_stopwatch;

/* The device's streams must be idle. */
ts_status ts_stopwatch_start(ts_stopwatch *watch, ts_trace *trace);

/* Put these around the work of one step. `span` needs no times. */
ts_status ts_stopwatch_begin(ts_stopwatch *watch, const ts_trace_span *span);
ts_status ts_stopwatch_end(ts_stopwatch *watch);

/* Waits for the steps so far, and adds them to the trace. */
ts_status ts_stopwatch_collect(ts_stopwatch *watch);

void ts_stopwatch_release(ts_stopwatch *watch);

#endif
