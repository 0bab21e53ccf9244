#include "device/cuda/nccl.h"

#include <stdio.h>

#include "core/integer.h"
#include "device/cuda/library.h"

#define SYMBOL(result, name, arguments) TS_SYMBOL(ts_nccl, name)
static const ts_symbol symbols[] = { TS_NCCL_FUNCTIONS(SYMBOL) };

static ts_nccl nccl;

static ts_status start(void)
{
    int version = 0;
    TS_TRY(ts_nccl_check("NCCL", "ncclGetVersion", nccl.ncclGetVersion(&version)));
    (void)snprintf(nccl.name, sizeof nccl.name, "NCCL %d.%d.%d", version / 10000,
                   version / 100 % 100, version % 100);
    if (version < TS_NCCL_OLDEST)
        return ts_fail(TS_ERR_DEVICE, "%s is too old: tilespill needs 2.%d or later", nccl.name,
                       TS_NCCL_OLDEST / 100 % 100);
    return TS_OK;
}

ts_status ts_nccl_load(const ts_nccl **out)
{
    static ts_library library = {
        "NCCL 2 library",  "libnccl.so.2", "TILESPILL_NCCL", symbols,
        TS_COUNT(symbols), .table = &nccl, .start = start,
    };
    *out = &nccl;
    return ts_library_load(&library);
}

ts_status ts_nccl_check(const char *subject, const char *call, ts_nccl_result result)
{
    if (result == TS_NCCL_SUCCESS || result == TS_NCCL_IN_PROGRESS)
        return TS_OK;

    const char *detail = nccl.ncclGetLastError(NULL);
    return ts_fail(TS_ERR_DEVICE, "%s: %s failed with %s%s%.400s", subject, call,
                   nccl.ncclGetErrorString(result), *detail ? ": " : "", detail);
}
