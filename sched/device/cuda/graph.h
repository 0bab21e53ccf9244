/* A cuDNN graph of one operation: its descriptors, and running the plan that is chosen for it. */
#ifndef TS_DEVICE_CUDA_GRAPH_H
#define TS_DEVICE_CUDA_GRAPH_H

#include "core/integer.h"
#include "device/cuda/gpu.h"

#define TS_DNN_MAX_DESCRIPTORS 12

/* Starts zeroed, but for `gpu`. */
typedef struct ts_dnn_graph {
    ts_gpu *gpu;
    /* The first failure, after which nothing more is built. */
    cudnnStatus_t result;
    const char *failed_call;
    /* These live as long as the plan, which may refer to them. */
    cudnnBackendDescriptor_t descriptors[TS_DNN_MAX_DESCRIPTORS];
    int descriptor_count;
    /* NULL until an engine is chosen. */
    cudnnBackendDescriptor_t plan;
    int64_t workspace_bytes;
    bool launched;
} ts_dnn_graph;

typedef struct ts_dnn_attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} ts_dnn_attribute;

/* Notes the result of a call, and returns whether all so far have succeeded. */
bool ts_dnn_note(ts_dnn_graph *graph, const char *call, cudnnStatus_t result);

/* Calls a cuDNN function unless an earlier call has failed, and yields whether it succeeded. */
#define TS_DNN_STEP(graph, function, ...)       \
    ((graph)->result == CUDNN_STATUS_SUCCESS && \
     ts_dnn_note(graph, #function, (graph)->gpu->dnn->function(__VA_ARGS__)))

/* Returns the first failure as a status, and forgets it. */
ts_status ts_dnn_take_status(ts_dnn_graph *graph);

/* A finalised descriptor for the caller to discard, or NULL after a failure. */
cudnnBackendDescriptor_t ts_dnn_make(ts_dnn_graph *graph, cudnnBackendDescriptorType_t type,
                                     const ts_dnn_attribute *attributes, int count);
void ts_dnn_discard(ts_dnn_graph *graph, cudnnBackendDescriptor_t descriptor);

/* Hands a descriptor, or NULL, to the graph, and returns it. */
cudnnBackendDescriptor_t ts_dnn_keep(ts_dnn_graph *graph, cudnnBackendDescriptor_t descriptor);

/* A tensor that the graph keeps. Its memory is aligned to TS_GPU_ALIGNMENT. */
cudnnBackendDescriptor_t ts_dnn_tensor(ts_dnn_graph *graph, int64_t id, const ts_view *view);

/* Queues the plan, with tensor ids[i] at data[i]. Sets *refused, and queues nothing, if the engine
 * finds only now that it does not support the problem. */
ts_status ts_dnn_execute(ts_stream *stream, ts_dnn_graph *graph, int count, const int64_t *ids,
                         void *const *data, void *workspace, bool *refused);

/* Waits for work that uses the plan, then empties the graph. The device need not be entered. */
void ts_dnn_graph_release(ts_dnn_graph *graph);

#endif
