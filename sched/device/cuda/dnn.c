#include "device/cuda/dnn.h"

#include "core/integer.h"
#include "device/cuda/library.h"

#define SYMBOL(name) TS_SYMBOL(ts_dnn, name)
static const ts_symbol symbols[] = { TS_DNN_FUNCTIONS(SYMBOL) };

static ts_dnn dnn;

static ts_status start(void)
{
    size_t version = dnn.cudnnGetVersion();
    if (version / 10000 != CUDNN_MAJOR)
        return ts_fail(TS_ERR_DEVICE, "cuDNN has version %zu, but tilespill was built for cuDNN %d",
                       version, CUDNN_MAJOR);
    return TS_OK;
}

ts_status ts_dnn_load(const ts_dnn **out)
{
    static ts_library library = {
        "cuDNN 9 library", "libcudnn.so.9", "TILESPILL_CUDNN", symbols,
        TS_COUNT(symbols), .table = &dnn,   .start = start,
    };
    *out = &dnn;
    return ts_library_load(&library);
}

bool ts_dnn_out_of_memory(cudnnStatus_t result)
{
    return result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
           result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

ts_status ts_dnn_check(const char *subject, const char *call, cudnnStatus_t result)
{
    if (result == CUDNN_STATUS_SUCCESS)
        return TS_OK;

    char detail[400] = "";
    dnn.cudnnGetLastErrorString(detail, sizeof detail - 1);
    return ts_fail(ts_dnn_out_of_memory(result) ? TS_ERR_MEMORY : TS_ERR_DEVICE,
                   "%s: %s failed with %s%s%s", subject, call, dnn.cudnnGetErrorString(result),
                   *detail ? ": " : "", detail);
}
