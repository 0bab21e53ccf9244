/* The CUDA device's strided copy: a slot of ts_device_ops. */
#ifndef TS_DEVICE_CUDA_COPY_H
#define TS_DEVICE_CUDA_COPY_H

#include "device/device.h"

ts_status ts_gpu_copy(ts_stream *stream, const ts_copy *copy);

#endif
