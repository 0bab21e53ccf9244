#include "device/cuda/element.cuh"
#include "ops/running/blend.h"

extern "C" __global__ void ts_running_update(ts_running_args args)
{
    for (int64_t channel = ts_grid_first(); channel < args.channels; channel += ts_grid_step())
        ts_running_blend(&args, channel);
}
