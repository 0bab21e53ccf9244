/* What the devices say about themselves: each is an H100, but for the size of its memory. */
#ifndef STANDIN_DRIVER_DEVICE_H
#define STANDIN_DRIVER_DEVICE_H

#include "standins/driver/state.h"

#define STANDIN_ARCHITECTURE 90
#define STANDIN_MAX_BLOCK_THREADS 1024
#define STANDIN_MAX_BLOCK_Z 64
#define STANDIN_MAX_PITCH INT32_MAX
#define STANDIN_MAX_GRID_YZ 65535
#define STANDIN_MAX_SHARED_BYTES 49152

/* A violation unless there is such a device. */
CUresult standin_device_check(CUdevice device);

#endif
