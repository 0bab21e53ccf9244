/* The real cuDNN, which needs no GPU as long as it is given a profile of one. */
#ifndef STANDIN_DNN_REAL_H
#define STANDIN_DNN_REAL_H

#include <cudnn_graph.h>

#define STANDIN_REAL_FUNCTIONS(X)    \
    X(cudnnGetVersion)               \
    X(cudnnGetErrorString)           \
    X(cudnnGetLastErrorString)       \
    X(cudnnBackendCreateDescriptor)  \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute)      \
    X(cudnnBackendGetAttribute)      \
    X(cudnnBackendFinalize)

typedef struct standin_real_dnn {
#define STANDIN_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    STANDIN_REAL_FUNCTIONS(STANDIN_FIELD)
#undef STANDIN_FIELD
} standin_real_dnn;

/* Both load what they need on the first call, and need no lock. */
const standin_real_dnn *standin_real(void);
/* A device-properties descriptor of an H100. */
cudnnBackendDescriptor_t standin_profile(void);

#endif
