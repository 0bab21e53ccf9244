/* The CPU as a device. Its streams do their work at once, on the calling thread's OpenMP team. */
#ifndef TS_DEVICE_CPU_CPU_H
#define TS_DEVICE_CPU_CPU_H

#include <dnnl.h>

#include "device/device.h"

typedef struct ts_cpu_device {
    ts_device base;
    ts_stream stream;
    dnnl_engine_t engine;
    dnnl_stream_t dnnl_stream;
    int callers_threads, callers_dynamic; /* the OpenMP settings that leave() restores */
} ts_cpu_device;

/* A staged device moves tiles as a GPU does, in place of working on the caller's memory. */
ts_status ts_cpu_open(int ordinal, bool staged, const ts_device_options *options, ts_device **out);

ts_device_traits ts_cpu_traits(bool staged, int threads);

#endif
