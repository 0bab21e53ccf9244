/* Building and running cuDNN plans, through the stand-in that TILESPILL_CUDNN names. */
#ifndef STANDIN_SELFTEST_DNN_SUPPORT_H
#define STANDIN_SELFTEST_DNN_SUPPORT_H

#include <cudnn_graph.h>

#include "standins/selftest/support.h"

#define DNN_FUNCTIONS(X)             \
    X(cudnnCreate)                   \
    X(cudnnDestroy)                  \
    X(cudnnSetStream)                \
    X(cudnnBackendCreateDescriptor)  \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute)      \
    X(cudnnBackendGetAttribute)      \
    X(cudnnBackendFinalize)          \
    X(cudnnBackendExecute)

/* Not linked: the real cuDNN's parts would find these names before each other's. */
typedef struct test_dnn {
#define DNN_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    DNN_FUNCTIONS(DNN_FIELD)
#undef DNN_FIELD
    cudnnHandle_t handle; /* on rig.first */
} test_dnn;

extern test_dnn dnn;

#define DNN_TEST(name) cmocka_unit_test_setup_teardown(name, dnn_open, dnn_close)
int dnn_open(void **state);
int dnn_close(void **state);

/* Also the ids of the tensors. */
typedef enum test_role {
    ROLE_X,
    ROLE_W,
    ROLE_Y,
} test_role;

/* A convolution of channels-last rows: one sample, with a height of one. */
typedef struct test_problem {
    test_role result;
    cudnnDataType_t type;
    int64_t inputs, outputs, groups;
    int64_t x_width, w_width, y_width;
    int64_t before, after, stride, dilation;
} test_problem;

typedef struct test_plan {
    cudnnBackendDescriptor_t descriptor;
    int64_t workspace_bytes;
} test_plan;

typedef enum test_wish {
    WANT_ANY,
    WANT_TENSOR_CORES,
    WANT_NO_TENSOR_CORES,
    WANT_WORKSPACE,
} test_wish;

/* The best-ranked such plan, or one without a descriptor if cuDNN refuses or offers none.
 * Descriptors last until destroy_descriptors(), which dnn_close() calls. */
test_plan plan_for(const test_problem *problem, test_wish wish);
void destroy_descriptors(void);

cudnnStatus_t execute(test_plan plan, CUdeviceptr x, CUdeviceptr w, CUdeviceptr y,
                      CUdeviceptr workspace);

#endif
