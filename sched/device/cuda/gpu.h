/* The CUDA device, as its own files and the operations' CUDA kernels see it. */
#ifndef TS_DEVICE_CUDA_GPU_H
#define TS_DEVICE_CUDA_GPU_H

#include "device/cuda/dnn.h"
#include "device/cuda/driver.h"
#include "device/device.h"

/* Every tile starts at a multiple of this many bytes. cuDNN's fast engines and ts_pack need it. */
#define TS_GPU_ALIGNMENT 16

/* cuDNN has very few engines for larger tensors. */
#define TS_GPU_MAX_ELEMENTS ((int64_t)INT32_MAX)

typedef struct ts_gpu_stream {
    ts_stream base;
    CUstream handle;
} ts_gpu_stream;

typedef struct ts_gpu_function ts_gpu_function;

typedef struct ts_gpu {
    ts_device base;
    const ts_driver *driver;
    const ts_dnn *dnn;
    CUdevice handle;
    CUcontext context; /* the primary one, which other libraries in the process share */
    int multiprocessors;
    int max_pitch_bytes; /* of a 2-D copy */
    ts_gpu_stream streams[TS_STREAMS];
    ts_event *caller_done;
    ts_event *peers_met; /* follows the latest work that waits for other GPUs */
    int since_meeting;   /* calls, from the first such work that has not been waited for */
    bool stalled; /* a wait has passed its deadline, and the streams have not been idle since */

    cudnnHandle_t cudnn;
    CUstream cudnn_stream;

    ts_gpu_function *functions; /* the kernels that have been launched */
    int64_t function_count, function_capacity;
} ts_gpu;

static inline ts_gpu *ts_gpu_of(ts_device *device)
{
    return (ts_gpu *)device;
}

static inline CUstream ts_gpu_stream_handle(ts_stream *stream)
{
    return ((ts_gpu_stream *)stream)->handle;
}

/* These call a function of the driver or of cuDNN, and yield a status. */
#define TS_DRIVER_CALL(gpu, function, ...) \
    ts_driver_check((gpu)->base.name, #function, (gpu)->driver->function(__VA_ARGS__))
#define TS_DNN_CALL(gpu, function, ...) \
    ts_dnn_check((gpu)->base.name, #function, (gpu)->dnn->function(__VA_ARGS__))

/* Makes the context current for clean-up, which may happen outside enter() and leave(). These nest
 * and leave the error message alone. Pop only after a push that succeeded. */
static inline bool ts_gpu_push(ts_gpu *gpu)
{
    return gpu->driver->cuCtxPushCurrent(gpu->context) == CUDA_SUCCESS;
}

static inline void ts_gpu_pop(ts_gpu *gpu)
{
    CUcontext popped;
    gpu->driver->cuCtxPopCurrent(&popped);
}

#endif
