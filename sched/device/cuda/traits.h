/* What the planner is told about a GPU. */
#ifndef TS_DEVICE_CUDA_TRAITS_H
#define TS_DEVICE_CUDA_TRAITS_H

#include "device/cuda/gpu.h"

/* Fills in the model, the traits and the number of multiprocessors. */
ts_status ts_gpu_describe(ts_gpu *gpu);

#endif
