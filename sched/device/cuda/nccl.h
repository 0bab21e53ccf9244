/* NCCL, loaded at run time. What is used of it is declared here, so that a build needs no nccl.h;
 * tests/standins/selftest/test_nccl_header.c holds these declarations to the real ones. */
#ifndef TS_DEVICE_CUDA_NCCL_H
#define TS_DEVICE_CUDA_NCCL_H

#include <limits.h>

#include "device/cuda/driver.h"

/* 2.20, in NCCL's own numbering. In earlier ones only a group's own thread can abort it. */
#define TS_NCCL_OLDEST 22000

/* NCCL's enumerations. */
typedef unsigned ts_nccl_result, ts_nccl_type, ts_nccl_reduction;

#define TS_NCCL_SUCCESS 0U
#define TS_NCCL_UNHANDLED_CUDA_ERROR 1U
#define TS_NCCL_IN_PROGRESS 7U
#define TS_NCCL_UINT8 1U
#define TS_NCCL_FLOAT32 7U
#define TS_NCCL_FLOAT64 8U
#define TS_NCCL_SUM 0U

typedef struct ncclComm *ts_nccl_comm;

typedef struct ts_nccl_id {
    char bytes[128];
} ts_nccl_id;

/* The fields of 2.20. NCCL reads `size` bytes, and takes defaults for the rest. */
typedef struct ts_nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking;
    int cluster_size, least_blocks, most_blocks;
    const char *network;
    int shares_with_splits;
    int unused; /* padding in 2.20, and a setting in later versions */
} ts_nccl_config;

#define TS_NCCL_UNSET INT_MIN
#define TS_NCCL_NON_BLOCKING                                                                       \
    {                                                                                              \
        .size = sizeof(ts_nccl_config), .magic = 0xcafebeef, .version = TS_NCCL_OLDEST,            \
        .blocking = 0, .cluster_size = TS_NCCL_UNSET, .least_blocks = TS_NCCL_UNSET,               \
        .most_blocks = TS_NCCL_UNSET, .shares_with_splits = TS_NCCL_UNSET, .unused = TS_NCCL_UNSET \
    }

#define TS_NCCL_FUNCTIONS(X)                                                                       \
    X(ts_nccl_result, ncclGetVersion, (int *))                                                     \
    X(const char *, ncclGetErrorString, (ts_nccl_result))                                          \
    X(const char *, ncclGetLastError, (ts_nccl_comm))                                              \
    X(ts_nccl_result, ncclGetUniqueId, (ts_nccl_id *))                                             \
    X(ts_nccl_result, ncclCommInitRankConfig,                                                      \
      (ts_nccl_comm *, int, ts_nccl_id, int, ts_nccl_config *))                                    \
    X(ts_nccl_result, ncclCommGetAsyncError, (ts_nccl_comm, ts_nccl_result *))                     \
    X(ts_nccl_result, ncclCommCount, (ts_nccl_comm, int *))                                        \
    X(ts_nccl_result, ncclCommAbort, (ts_nccl_comm))                                               \
    X(ts_nccl_result, ncclGroupStart, (void))                                                      \
    X(ts_nccl_result, ncclGroupEnd, (void))                                                        \
    X(ts_nccl_result, ncclSend, (const void *, size_t, ts_nccl_type, int, ts_nccl_comm, CUstream)) \
    X(ts_nccl_result, ncclRecv, (void *, size_t, ts_nccl_type, int, ts_nccl_comm, CUstream))       \
    X(ts_nccl_result, ncclAllReduce,                                                               \
      (const void *, void *, size_t, ts_nccl_type, ts_nccl_reduction, ts_nccl_comm, CUstream))

typedef struct ts_nccl {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TS_NCCL_FIELD(result, name, arguments) result(*name) arguments;
    TS_NCCL_FUNCTIONS(TS_NCCL_FIELD)
#undef TS_NCCL_FIELD
    char name[32]; /* "NCCL 2.28.9" */
} ts_nccl;

/* Loads NCCL on the first call, from any thread. It is never unloaded. */
ts_status ts_nccl_load(const ts_nccl **out);

/* The status for the result of `call`, with a message that starts with `subject`. A call that is
 * still in progress has not failed. */
ts_status ts_nccl_check(const char *subject, const char *call, ts_nccl_result result);

#endif
