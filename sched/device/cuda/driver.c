#include "device/cuda/driver.h"

#include "core/integer.h"
#include "device/cuda/library.h"

#define SYMBOL(name) TS_SYMBOL(ts_driver, name)
static const ts_symbol symbols[] = { TS_DRIVER_FUNCTIONS(SYMBOL) };

static ts_driver driver;

static ts_status start(void)
{
    CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return ts_fail(TS_ERR_DEVICE, "the NVIDIA driver that was found is the toolkit's stub");
    if (result == CUDA_ERROR_NO_DEVICE)
        return ts_fail(TS_ERR_DEVICE, "the NVIDIA driver finds no GPU");
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        return ts_fail(TS_ERR_DEVICE, "the NVIDIA driver does not start, as when a process was "
                                      "forked from one that had used CUDA");
    int version = 0;
    if (ts_driver_check("the NVIDIA driver does not start", "cuInit", result) != TS_OK ||
        ts_driver_check("the NVIDIA driver does not start", "cuDriverGetVersion",
                        driver.cuDriverGetVersion(&version)) != TS_OK)
        return TS_ERR_DEVICE;

    /* Machine code runs on any driver of its toolkit's major version, and on later ones. */
    if (version / 1000 < CUDA_VERSION / 1000)
        return ts_fail(TS_ERR_DEVICE,
                       "the NVIDIA driver supports CUDA %d.%d, but tilespill was built for CUDA %d",
                       version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    return TS_OK;
}

ts_status ts_driver_load(const ts_driver **out)
{
    static ts_library library = {
        "NVIDIA driver",   "libcuda.so.1",   "TILESPILL_CUDA_DRIVER", symbols,
        TS_COUNT(symbols), .table = &driver, .start = start,
    };
    *out = &driver;
    return ts_library_load(&library);
}

ts_status ts_driver_check(const char *subject, const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return TS_OK;

    const char *name = NULL;
    const char *meaning = NULL;
    driver.cuGetErrorName(result, &name);
    driver.cuGetErrorString(result, &meaning);
    return ts_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TS_ERR_MEMORY : TS_ERR_DEVICE,
                   "%s: %s failed with %s (%d: %s)", subject, call, name ? name : "an error",
                   (int)result, meaning ? meaning : "unknown");
}
