/* Choosing the cuDNN engine for an operation. */
#ifndef TS_DEVICE_CUDA_ENGINE_H
#define TS_DEVICE_CUDA_ENGINE_H

#include "device/cuda/graph.h"

typedef struct ts_dnn_wishes {
    bool allow_tensor_cores; /* on float32 operands they mean TF32 */
    bool deterministic;
    int64_t modest_bytes;
} ts_dnn_wishes;

/* Builds graph->plan on the best-ranked engine that meets the wishes and has a modest workspace,
 * or else on the leanest that meets them. Where cuDNN refused the operation or has no such engine,
 * this succeeds and leaves the plan NULL. *tensor_cores says whether the plan uses them. */
ts_status ts_dnn_choose_engine(ts_dnn_graph *graph, cudnnBackendDescriptor_t operation,
                               const ts_dnn_wishes *wishes, bool *tensor_cores);

#endif
