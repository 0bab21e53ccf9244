/* The CUDA device's memory: slots of ts_device_ops. */
#ifndef TS_DEVICE_CUDA_MEMORY_H
#define TS_DEVICE_CUDA_MEMORY_H

#include "device/device.h"

ts_status ts_gpu_memory(ts_device *device, int64_t *free_bytes, int64_t *total_bytes);
ts_status ts_gpu_allocate(ts_device *device, int64_t bytes, void **out);
void ts_gpu_release(ts_device *device, void *memory, int64_t bytes);
bool ts_gpu_holds(ts_device *device, const void *address);
bool ts_gpu_pin(ts_device *device, void *memory, int64_t bytes);
void ts_gpu_unpin(ts_device *device, void *memory);
ts_status ts_gpu_transfer(ts_stream *stream, const ts_transfer *transfer);

#endif
