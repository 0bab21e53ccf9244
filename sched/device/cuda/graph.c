#include "device/cuda/graph.h"

#include "device/cuda/peers.h"
#include "device/cuda/stream.h"

bool ts_dnn_note(ts_dnn_graph *graph, const char *call, cudnnStatus_t result)
{
    if (graph->result == CUDNN_STATUS_SUCCESS) {
        graph->result = result;
        graph->failed_call = call;
    }
    return graph->result == CUDNN_STATUS_SUCCESS;
}

ts_status ts_dnn_take_status(ts_dnn_graph *graph)
{
    cudnnStatus_t result = graph->result;
    graph->result = CUDNN_STATUS_SUCCESS;
    return ts_dnn_check(graph->gpu->base.name, graph->failed_call, result);
}

cudnnBackendDescriptor_t ts_dnn_make(ts_dnn_graph *graph, cudnnBackendDescriptorType_t type,
                                     const ts_dnn_attribute *attributes, int count)
{
    cudnnBackendDescriptor_t descriptor = NULL;
    if (!TS_DNN_STEP(graph, cudnnBackendCreateDescriptor, type, &descriptor))
        return NULL;
    for (const ts_dnn_attribute *a = attributes; a < attributes + count; a++)
        if (!TS_DNN_STEP(graph, cudnnBackendSetAttribute, descriptor, a->name, a->type, a->count,
                         a->values))
            break;
    if (TS_DNN_STEP(graph, cudnnBackendFinalize, descriptor))
        return descriptor;
    ts_dnn_discard(graph, descriptor);
    return NULL;
}

void ts_dnn_discard(ts_dnn_graph *graph, cudnnBackendDescriptor_t descriptor)
{
    if (descriptor)
        graph->gpu->dnn->cudnnBackendDestroyDescriptor(descriptor);
}

cudnnBackendDescriptor_t ts_dnn_keep(ts_dnn_graph *graph, cudnnBackendDescriptor_t descriptor)
{
    if (graph->descriptor_count == TS_DNN_MAX_DESCRIPTORS) {
        ts_dnn_note(graph, "ts_dnn_keep", CUDNN_STATUS_INTERNAL_ERROR);
        ts_dnn_discard(graph, descriptor);
        return NULL;
    }
    if (descriptor)
        graph->descriptors[graph->descriptor_count++] = descriptor;
    return descriptor;
}

static cudnnDataType_t data_type_of(ts_dtype dtype)
{
    if (dtype == TS_FLOAT16)
        return CUDNN_DATA_HALF;
    return dtype == TS_BFLOAT16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

cudnnBackendDescriptor_t ts_dnn_tensor(ts_dnn_graph *graph, int64_t id, const ts_view *view)
{
    cudnnDataType_t type = data_type_of(view->dtype);
    int64_t alignment = TS_GPU_ALIGNMENT;
    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type },
        { CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, view->shape.rank, view->shape.size },
        { CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, view->shape.rank, view->strides },
        { CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id },
        { CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment },
    };
    return ts_dnn_keep(graph, ts_dnn_make(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes,
                                          TS_COUNT(attributes)));
}

ts_status ts_dnn_execute(ts_stream *stream, ts_dnn_graph *graph, int count, const int64_t *ids,
                         void *const *data, void *workspace, bool *refused)
{
    ts_gpu *gpu = graph->gpu;
    CUstream handle = ts_gpu_stream_handle(stream);
    *refused = false;
    /* A plan may load its kernels when it first runs. */
    TS_TRY(graph->launched ? ts_gpu_make_room(gpu) : ts_gpu_await_peers(gpu));
    if (gpu->cudnn_stream != handle) {
        TS_TRY(TS_DNN_CALL(gpu, cudnnSetStream, gpu->cudnn, handle));
        gpu->cudnn_stream = handle;
    }

    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids },
        { CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, data },
        { CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace },
    };
    cudnnBackendDescriptor_t pack =
        ts_dnn_make(graph, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, TS_COUNT(attributes));
    if (!pack)
        return ts_dnn_take_status(graph);

    graph->launched = true;
    cudnnStatus_t result = gpu->dnn->cudnnBackendExecute(gpu->cudnn, graph->plan, pack);
    *refused = CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED;
    ts_status status =
        *refused ? TS_OK : ts_dnn_check(gpu->base.name, "cudnnBackendExecute", result);
    ts_dnn_discard(graph, pack);
    return status;
}

void ts_dnn_graph_release(ts_dnn_graph *graph)
{
    ts_gpu *gpu = graph->gpu;
    bool pushed = ts_gpu_push(gpu);
    if (!graph->launched || !pushed || ts_gpu_settle(gpu)) {
        ts_dnn_discard(graph, graph->plan);
        while (graph->descriptor_count > 0)
            ts_dnn_discard(graph, graph->descriptors[--graph->descriptor_count]);
    }
    if (pushed)
        ts_gpu_pop(gpu);
    *graph = (ts_dnn_graph){ .gpu = gpu };
}
