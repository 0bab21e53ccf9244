/* A convolution as its descriptors gave it, and a plain way to compute it. */
#ifndef STANDIN_DNN_CONVOLUTION_H
#define STANDIN_DNN_CONVOLUTION_H

#include <cudnn_graph.h>
#include <stdbool.h>
#include <stddef.h>

#define STANDIN_MAX_AXES 3

typedef enum standin_role {
    STANDIN_X,
    STANDIN_W,
    STANDIN_Y,
    STANDIN_ROLES,
} standin_role;

typedef struct standin_tensor {
    int64_t id, alignment, rank;
    int64_t size[CUDNN_DIM_MAX], stride[CUDNN_DIM_MAX];
    cudnnDataType_t type;
} standin_tensor;

typedef struct standin_window {
    int64_t pad[STANDIN_MAX_AXES], stride[STANDIN_MAX_AXES], dilation[STANDIN_MAX_AXES];
    cudnnDataType_t sums;
    cudnnConvolutionMode_t mode;
} standin_window;

typedef struct standin_convolution {
    standin_tensor tensors[STANDIN_ROLES];
    standin_window window;
    standin_role result; /* the gradients of x and w take the places of x and w */
    double alpha, beta;
    unsigned notes; /* the engine's: bit n is numerical note n */
} standin_convolution;

/* From the first element to the end of the last. */
size_t standin_tensor_span_bytes(const standin_tensor *tensor);

/* Needs the driver's lock. */
void standin_convolve(const standin_convolution *convolution, void *const data[STANDIN_ROLES]);

#endif
