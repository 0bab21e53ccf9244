/* Finding and opening GPUs. This header needs no CUDA headers, and is there in every build. */
#ifndef TS_DEVICE_CUDA_OPEN_H
#define TS_DEVICE_CUDA_OPEN_H

#include "device/device.h"

/* Loads the driver and cuDNN. Where no GPU can be used, fails with TS_ERR_DEVICE and a message
 * that says why in one clause, such as "no NVIDIA driver is installed (libcuda.so.1)". */
ts_status ts_cuda_count(int *out);

ts_status ts_cuda_open(int ordinal, const ts_device_options *options, ts_device **out);

#endif
