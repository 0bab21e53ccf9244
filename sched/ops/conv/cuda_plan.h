/* How a product of a convolution is put to cuDNN. */
#ifndef TS_OPS_CONV_CUDA_PLAN_H
#define TS_OPS_CONV_CUDA_PLAN_H

#include "device/cuda/graph.h"
#include "ops/conv/problem.h"

/* The workspace holds cuDNN's own, then any copy of the image, then any copy of the map. */
typedef struct ts_conv_cuda_plan {
    ts_dnn_graph graph;    /* has no plan where the direct kernel must do the work */
    ts_conv_problem posed; /* what cuDNN sees: dense operands, and no negative padding */
    ts_box frame;          /* the posed image, in the coordinates of the real one */
    bool copies_image, copies_map;
    int64_t image_offset, map_offset, workspace_bytes;
} ts_conv_cuda_plan;

/* The device's cache owns the plan, which is valid until the next call. */
ts_status ts_conv_cuda_plan_find(ts_device *device, const ts_conv_problem *problem,
                                 ts_conv_product product, ts_conv_cuda_plan **out);

#endif
