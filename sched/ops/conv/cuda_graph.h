/* A product of a convolution as an operation of cuDNN's graph API. */
#ifndef TS_OPS_CONV_CUDA_GRAPH_H
#define TS_OPS_CONV_CUDA_GRAPH_H

#include "device/cuda/graph.h"
#include "ops/conv/problem.h"

/* The ids of the operands in cuDNN's graph. */
enum {
    TS_CONV_IMAGE_ID = 'x',
    TS_CONV_MAP_ID = 'y',
    TS_CONV_FILTER_ID = 'w',
};

/* The operation, which the graph keeps, or NULL after a failure. All three operands have the
 * problem's type, and no padding is negative. */
cudnnBackendDescriptor_t ts_conv_cuda_describe(ts_dnn_graph *graph, const ts_conv_problem *problem,
                                               ts_conv_product product);

#endif
