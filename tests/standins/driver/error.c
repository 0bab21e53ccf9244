/* Names and descriptions of the results that the stand-in returns. */
#include <cuda.h>
#include <stddef.h>

typedef struct known_error {
    CUresult code;
    const char *name, *description;
} known_error;

#define NAMED(code) code, #code

static const known_error errors[] = {
    { NAMED(CUDA_SUCCESS), "no error" },
    { NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument" },
    { NAMED(CUDA_ERROR_OUT_OF_MEMORY), "out of memory" },
    { NAMED(CUDA_ERROR_NOT_INITIALIZED), "initialization error" },
    { NAMED(CUDA_ERROR_NO_DEVICE), "no CUDA-capable device is detected" },
    { NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal" },
    { NAMED(CUDA_ERROR_INVALID_IMAGE), "device kernel image is invalid" },
    { NAMED(CUDA_ERROR_INVALID_CONTEXT), "invalid device context" },
    { NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU), "no kernel image is available for the device" },
    { NAMED(CUDA_ERROR_INVALID_HANDLE), "invalid resource handle" },
    { NAMED(CUDA_ERROR_NOT_FOUND), "named symbol not found" },
    { NAMED(CUDA_ERROR_NOT_READY), "device not ready" },
    { NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), "an illegal memory access was encountered" },
    { NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED), "the memory range is already mapped" },
    { NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED), "the memory range is not registered" },
    { NAMED(CUDA_ERROR_NOT_SUPPORTED), "operation not supported" },
};

static const known_error *find(CUresult code)
{
    static const known_error unknown = { CUDA_ERROR_UNKNOWN, NULL, NULL };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return &unknown;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = find(error)->name;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    *pStr = find(error)->description;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
