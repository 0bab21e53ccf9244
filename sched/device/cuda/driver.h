/* The CUDA driver, loaded at run time. */
#ifndef TS_DEVICE_CUDA_DRIVER_H
#define TS_DEVICE_CUDA_DRIVER_H

#include <cuda.h>

#include "core/status.h"

/* Many of these are macros for versioned names, which the fields and the symbols then share. */
#define TS_DRIVER_FUNCTIONS(X)   \
    X(cuInit)                    \
    X(cuDriverGetVersion)        \
    X(cuGetErrorName)            \
    X(cuGetErrorString)          \
    X(cuDeviceGetCount)          \
    X(cuDeviceGet)               \
    X(cuDeviceGetUuid_v2)        \
    X(cuDeviceGetPCIBusId)       \
    X(cuDeviceGetName)           \
    X(cuDeviceGetAttribute)      \
    X(cuDevicePrimaryCtxRetain)  \
    X(cuDevicePrimaryCtxRelease) \
    X(cuCtxPushCurrent)          \
    X(cuCtxPopCurrent)           \
    X(cuMemGetInfo)              \
    X(cuMemAlloc)                \
    X(cuMemFree)                 \
    X(cuPointerGetAttribute)     \
    X(cuMemHostRegister)         \
    X(cuMemHostUnregister)       \
    X(cuMemcpyHtoDAsync)         \
    X(cuMemcpyDtoHAsync)         \
    X(cuMemcpy2DAsync)           \
    X(cuStreamCreate)            \
    X(cuStreamDestroy)           \
    X(cuStreamQuery)             \
    X(cuStreamIsCapturing)       \
    X(cuStreamWaitEvent)         \
    X(cuEventCreate)             \
    X(cuEventDestroy)            \
    X(cuEventRecord)             \
    X(cuEventQuery)              \
    X(cuEventElapsedTime)        \
    X(cuModuleLoadData)          \
    X(cuModuleUnload)            \
    X(cuModuleGetFunction)       \
    X(cuLaunchKernel)

typedef struct ts_driver {
#define TS_DRIVER_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    TS_DRIVER_FUNCTIONS(TS_DRIVER_FIELD)
#undef TS_DRIVER_FIELD
} ts_driver;

/* Loads and initialises the driver on the first call, from any thread. It is never unloaded. */
ts_status ts_driver_load(const ts_driver **out);

/* The status for the result of `call`, with a message that starts with `subject`. */
ts_status ts_driver_check(const char *subject, const char *call, CUresult result);

#endif
