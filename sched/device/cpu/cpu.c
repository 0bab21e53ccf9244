#include "device/cpu/cpu.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/integer.h"
#include "device/cpu/onednn.h"
#include "host/copy.h"
#include "host/cpu.h"
#include "host/limits.h"
#include "host/pages.h"

#define CACHED_KERNELS 1024

/* In elements. Larger tiles gain nothing, leave oneDNN's fast kernels, and delay cancelling. */
#define LARGEST_TILE (1 << 26)

/* The bytes that are worth waking a thread for. */
#define TRANSFER_BLOCK (64 * TS_KIB)

struct ts_event {
    double recorded_at;
};

/* oneDNN takes its thread count from OpenMP, both to size a primitive and to run it. If it gets
 * fewer threads than it has asked for, some of its kernels leave work undone. */
static ts_status enter(ts_device *device)
{
    ts_cpu_device *cpu = (ts_cpu_device *)device;
    cpu->callers_threads = omp_get_max_threads();
    cpu->callers_dynamic = omp_get_dynamic();
    omp_set_num_threads(device->options.threads);
    omp_set_dynamic(0);
    return TS_OK;
}

static void leave(ts_device *device)
{
    const ts_cpu_device *cpu = (ts_cpu_device *)device;
    omp_set_num_threads(cpu->callers_threads);
    omp_set_dynamic(cpu->callers_dynamic);
}

static ts_status memory(ts_device *device, int64_t *free_bytes, int64_t *total_bytes)
{
    (void)device;
    ts_host_memory(free_bytes, total_bytes);
    return TS_OK;
}

static ts_status allocate(ts_device *device, int64_t bytes, void **out)
{
    (void)device;
    return ts_pages_allocate(bytes, out);
}

static void release(ts_device *device, void *pages, int64_t bytes)
{
    (void)device;
    ts_pages_release(pages, bytes);
}

static bool holds(ts_device *device, const void *address)
{
    (void)device, (void)address;
    return false;
}

/* The CPU reaches any page, so there is nothing to pin and nothing to refuse. */
static bool pin(ts_device *device, void *pages, int64_t bytes)
{
    (void)device, (void)pages, (void)bytes;
    return true;
}

static void unpin(ts_device *device, void *pages)
{
    (void)device, (void)pages;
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

static ts_status copy(ts_stream *stream, const ts_copy *what)
{
    ts_host_copy(what, stream->device->options.threads);
    return TS_OK;
}

/* Moves a span of the rows' bytes, which may start and end inside a row. */
static void transfer_span(const ts_transfer *what, ts_span span)
{
    int64_t row = span.begin / what->bytes;
    for (int64_t at = span.begin; at < span.end; row++) {
        int64_t column = at - row * what->bytes;
        int64_t bytes = ts_min(what->bytes - column, span.end - at);
        char *host = (char *)what->host + row * what->host_pitch_bytes + column;
        char *tile = (char *)what->device + row * what->device_pitch_bytes + column;
        memcpy(what->to_device ? tile : host, what->to_device ? host : tile, (size_t)bytes);
        at += bytes;
    }
}

static ts_status transfer(ts_stream *stream, const ts_transfer *what)
{
    int64_t total = what->bytes * ts_max(what->rows, 1);
#pragma omp parallel for num_threads(stream->device->options.threads) if (total > TRANSFER_BLOCK)
    for (int64_t at = 0; at < total; at += TRANSFER_BLOCK)
        transfer_span(what, (ts_span){ at, ts_min(at + TRANSFER_BLOCK, total) });
    return TS_OK;
}

static ts_status native(ts_stream *stream, void **out)
{
    (void)stream;
    *out = NULL;
    return TS_OK;
}

static ts_status launch(ts_stream *stream, const ts_launch *what)
{
    return what->run(stream, what->argument);
}

static ts_status record(ts_stream *stream, ts_event *event)
{
    (void)stream;
    event->recorded_at = ts_now();
    return TS_OK;
}

/* Work is done by the time that it has been queued, so the next four have nothing to wait for. */
static ts_status stream_wait(ts_stream *stream, ts_event *event)
{
    (void)stream, (void)event;
    return TS_OK;
}

static ts_status follow_caller(ts_device *device)
{
    (void)device;
    return TS_OK;
}

static ts_status event_sync(ts_device *device, ts_event *event)
{
    (void)device, (void)event;
    return TS_OK;
}

static ts_status stream_sync(ts_stream *stream)
{
    (void)stream;
    return TS_OK;
}

static ts_status elapsed(ts_device *device, ts_event *from, ts_event *to, double *seconds)
{
    (void)device;
    *seconds = to->recorded_at - from->recorded_at;
    return TS_OK;
}

static void destroy(ts_device *device)
{
    ts_cpu_device *cpu = (ts_cpu_device *)device;
    ts_cache_destroy(device->kernels);
    TS_DNNL_RELEASE(stream, cpu->dnnl_stream);
    TS_DNNL_RELEASE(engine, cpu->engine);
    ts_free(cpu);
}

static const ts_device_ops cpu_ops = {
    .enter = enter,
    .leave = leave,
    .memory = memory,
    .allocate = allocate,
    .release = release,
    .holds = holds,
    .pin = pin,
    .unpin = unpin,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .transfer = transfer,
    .copy = copy,
    .launch = launch,
    .record = record,
    .wait = stream_wait,
    .follow_caller = follow_caller,
    .native = native,
    .event_sync = event_sync,
    .sync = stream_sync,
    .elapsed = elapsed,
    .destroy = destroy,
};

ts_device_traits ts_cpu_traits(bool staged, int threads)
{
    static const double core_flops_per_s[TS_ISAS] = { 20e9, 80e9, 130e9 };
    return (ts_device_traits){
        .in_place = !staged,
        .overwrites = true,
        .alignment = sizeof(float),
        .max_tile_elements = LARGEST_TILE,
        .cache_bytes = ts_cpu_cache_bytes(threads),
        .flops_per_s = core_flops_per_s[ts_cpu_isa()] * threads,
        .memory_bytes_per_s = 8e9 * (double)ts_min(threads, 16),
        .link_bytes_per_s = ts_packing_bytes_per_s(threads),
        .launch_s = 20e-6,
    };
}

static int largest_team(void)
{
    return omp_get_max_active_levels() == 0 ? 1 : omp_get_thread_limit();
}

ts_status ts_cpu_open(int ordinal, bool staged, const ts_device_options *options, ts_device **out)
{
    *out = NULL;
    ts_cpu_device *cpu = ts_calloc(1, sizeof *cpu);
    if (!cpu)
        return TS_ERR_MEMORY;
    int threads = (int)ts_min(options->threads, largest_team());
    ts_device *device = &cpu->base;
    *device = (ts_device){
        .ops = &cpu_ops,
        .kind = TS_DEVICE_CPU,
        .family = staged ? "cpu-staged" : "cpu",
        .draws_on_host = true,
        .ordinal = ordinal,
        .options = *options,
        .traits = ts_cpu_traits(staged, threads),
        .streams = { &cpu->stream, &cpu->stream, &cpu->stream },
    };
    device->options.threads = threads;
    cpu->stream.device = device;
    snprintf(device->name, sizeof device->name, "cpu%d", ordinal);
    ts_cpu_model(device->model, sizeof device->model);

    ts_status status = ts_cache_create(CACHED_KERNELS, &device->kernels);
    if (status == TS_OK)
        status = ts_dnnl_check(dnnl_engine_create(&cpu->engine, dnnl_cpu, 0), "open the CPU");
    if (status == TS_OK)
        status = ts_dnnl_check(
            dnnl_stream_create(&cpu->dnnl_stream, cpu->engine, dnnl_stream_default_flags),
            "open a stream");
    if (status != TS_OK) {
        destroy(device);
        return status;
    }
    *out = device;
    return TS_OK;
}
