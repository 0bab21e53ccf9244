/* cuDNN, loaded at run time. Only its graph API is used. */
#ifndef TS_DEVICE_CUDA_DNN_H
#define TS_DEVICE_CUDA_DNN_H

#include <stdbool.h>

#include <cudnn_graph.h>

#include "core/status.h"

#define TS_DNN_FUNCTIONS(X)          \
    X(cudnnGetVersion)               \
    X(cudnnGetErrorString)           \
    X(cudnnGetLastErrorString)       \
    X(cudnnCreate)                   \
    X(cudnnDestroy)                  \
    X(cudnnSetStream)                \
    X(cudnnBackendCreateDescriptor)  \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute)      \
    X(cudnnBackendGetAttribute)      \
    X(cudnnBackendFinalize)          \
    X(cudnnBackendExecute)

typedef struct ts_dnn {
#define TS_DNN_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    TS_DNN_FUNCTIONS(TS_DNN_FIELD)
#undef TS_DNN_FIELD
} ts_dnn;

/* Loads cuDNN on the first call, from any thread. It is never unloaded. */
ts_status ts_dnn_load(const ts_dnn **out);

bool ts_dnn_out_of_memory(cudnnStatus_t result);

/* The status for the result of `call`, with a message that starts with `subject`. */
ts_status ts_dnn_check(const char *subject, const char *call, cudnnStatus_t result);

#endif
