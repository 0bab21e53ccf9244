#include "device/cuda/dnn.h"

#include <pthread.h>

#include "core/integer.h"
#include "device/cuda/library.h"

#define SYMBOL(name) TS_SYMBOL(ts_dnn, name)
static const ts_symbol symbols[] = { TS_DNN_FUNCTIONS(SYMBOL) };

static const ts_library library = {
    "cuDNN 9 library", "libcudnn.so.9", "TILESPILL_CUDNN", symbols, TS_COUNT(symbols),
};

/* The table is written under the lock, and never once `ready` is set. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ts_dnn dnn;
static bool ready;

static ts_status start(void)
{
    TS_TRY(ts_library_load(&library, &dnn));
    size_t version = dnn.cudnnGetVersion();
    if (version / 10000 != CUDNN_MAJOR)
        return ts_fail(TS_ERR_DEVICE, "cuDNN has version %zu, but tilespill was built for cuDNN %d",
                       version, CUDNN_MAJOR);
    return TS_OK;
}

ts_status ts_dnn_load(const ts_dnn **out)
{
    pthread_mutex_lock(&lock);
    ts_status status = ready ? TS_OK : start();
    ready = status == TS_OK;
    pthread_mutex_unlock(&lock);
    *out = status == TS_OK ? &dnn : NULL;
    return status;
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
