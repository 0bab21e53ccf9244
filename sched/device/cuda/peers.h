/* Work that meets other GPUs holds its stream until they come, and after a failure they never do.
 * Some calls of the driver and of cuDNN wait for queued work with no deadline. So before one of
 * those, the host waits for the meetings itself, and can give up. */
#ifndef TS_DEVICE_CUDA_PEERS_H
#define TS_DEVICE_CUDA_PEERS_H

#include "device/cuda/gpu.h"

/* Call after queuing such work. Each meeting must follow the one before it. */
ts_status ts_gpu_note_meeting(ts_stream *stream);

/* Call before what may wait for the device, as loading a kernel does. */
ts_status ts_gpu_await_peers(ts_gpu *gpu);

/* Call before queuing any other work: the driver also waits when its queue is full. */
ts_status ts_gpu_make_room(ts_gpu *gpu);

#endif
