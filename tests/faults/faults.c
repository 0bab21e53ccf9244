/* Counting calls, and the faults of the heap, the devices and the progress callback. */
#include "faults/faults.h"

#include <stdatomic.h>

#include "api/context.h"
#include "core/alloc.h"
#include "support/devices.h"

static _Atomic fault armed = FAULTS;
static _Atomic int64_t calls, target;
static const ts_device_ops *real;

static standin_call driver_call(fault kind)
{
    return (standin_call)((kind - FAULT_DRIVER_MEMORY) % STANDIN_CALLS);
}

void fault_arm(fault kind, int64_t nth)
{
    calls = 0;
    target = nth;
    armed = kind;
    if (kind == FAULT_HEAP)
        ts_alloc_fail_at(nth);
    if (kind >= FAULT_DRIVER_MEMORY) {
        test_standins()->reset_counters();
        test_standins()->fail_nth(driver_call(kind), nth,
                                  kind >= FAULT_DRIVER ? STANDIN_FAULT : STANDIN_OUT_OF_MEMORY);
    }
}

int64_t fault_disarm(void)
{
    fault kind = atomic_exchange(&armed, FAULTS);
    if (kind == FAULT_HEAP)
        calls = target - ts_alloc_fail_at(0);
    if (kind >= FAULT_DRIVER_MEMORY && kind < FAULTS) {
        standin_counters counters;
        test_standins()->read_counters(&counters);
        test_standins()->restore();
        calls = counters.calls[driver_call(kind)];
    }
    return calls < target ? calls : target;
}

bool fault_strikes(fault kind)
{
    return kind == armed && ++calls == target;
}

int fault_progress(void *user, uint64_t tiles_done, uint64_t tiles_total)
{
    (void)user, (void)tiles_done, (void)tiles_total;
    return fault_strikes(FAULT_CANCEL);
}

static ts_status break_down(const ts_device *device)
{
    return fault_strikes(FAULT_DEVICE) ? ts_fail(TS_ERR_DEVICE, "%s broke down", device->name)
                                       : TS_OK;
}

static ts_status run_out(const ts_device *device)
{
    return fault_strikes(FAULT_DEVICE_MEMORY)
               ? ts_fail(TS_ERR_MEMORY, "%s ran out of memory", device->name)
               : break_down(device);
}

static ts_status allocate(ts_device *device, int64_t bytes, void **out)
{
    TS_TRY(run_out(device));
    return real->allocate(device, bytes, out);
}

static ts_status event_create(ts_device *device, bool timed, ts_event **out)
{
    TS_TRY(run_out(device));
    return real->event_create(device, timed, out);
}

static ts_status transfer(ts_stream *stream, const ts_transfer *what)
{
    TS_TRY(run_out(stream->device));
    return real->transfer(stream, what);
}

static ts_status copy(ts_stream *stream, const ts_copy *what)
{
    TS_TRY(run_out(stream->device));
    return real->copy(stream, what);
}

static ts_status launch(ts_stream *stream, const ts_launch *what)
{
    TS_TRY(run_out(stream->device));
    return real->launch(stream, what);
}

static ts_status record(ts_stream *stream, ts_event *event)
{
    TS_TRY(break_down(stream->device));
    return real->record(stream, event);
}

static ts_status stream_wait(ts_stream *stream, ts_event *event)
{
    TS_TRY(break_down(stream->device));
    return real->wait(stream, event);
}

static ts_status event_sync(ts_device *device, ts_event *event)
{
    TS_TRY(break_down(device));
    return real->event_sync(device, event);
}

static ts_status stream_sync(ts_stream *stream)
{
    TS_TRY(real->sync(stream));
    return break_down(stream->device);
}

void fault_wrap_devices(ts_context *context)
{
    static ts_device_ops ops;
    ops = *(real = context->devices.at[0]->ops);
    ops.allocate = allocate;
    ops.event_create = event_create;
    ops.transfer = transfer;
    ops.copy = copy;
    ops.launch = launch;
    ops.record = record;
    ops.wait = stream_wait;
    ops.event_sync = event_sync;
    ops.sync = stream_sync;
    for (int i = 0; i < context->devices.count; i++)
        context->devices.at[i]->ops = &ops;
}
