#include "standins/dnn/handle.h"

#include "standins/driver/object.h"
#include "standins/driver/stream.h"

static CUresult claim(cudnnHandle_t handle)
{
    STANDIN_TRY(standin_object_check(STANDIN_DNN_HANDLE, handle));
    STANDIN_TRY(standin_context_expect(handle->context, "cuDNN handle"));
    if (handle->in_use)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_HANDLE, "two threads use one handle at once");
    handle->in_use = true;
    return CUDA_SUCCESS;
}

bool standin_handle_enter(cudnnHandle_t handle, const char *call)
{
    STANDIN_LOCK_AS(call);
    return claim(handle) == CUDA_SUCCESS;
}

void standin_handle_leave(cudnnHandle_t handle)
{
    STANDIN_LOCK();
    handle->in_use = false;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    STANDIN_LOCK();
    CUcontext context;
    if (standin_context_healthy(&context) != CUDA_SUCCESS)
        return CUDNN_STATUS_NOT_INITIALIZED;
    STANDIN_MAY_LACK_MEMORY(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
    *handle = standin_object_create(STANDIN_DNN_HANDLE, sizeof **handle);
    (*handle)->context = context;
    context->objects++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    STANDIN_LOCK();
    if (claim(handle) != CUDA_SUCCESS)
        return CUDNN_STATUS_BAD_PARAM;
    handle->context->objects--;
    standin_object_destroy(STANDIN_DNN_HANDLE, handle);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_stream(cudnnHandle_t handle, CUstream stream)
{
    STANDIN_LOCK_AS("cudnnSetStream");
    CUstream resolved;
    if (standin_stream_resolve(stream, &resolved) != CUDA_SUCCESS)
        return handle->context->fault ? CUDNN_STATUS_EXECUTION_FAILED_CUDART
                                      : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    if (!standin_handle_enter(handle, __func__))
        return CUDNN_STATUS_BAD_PARAM;
    cudnnStatus_t status = set_stream(handle, streamId);
    standin_handle_leave(handle);
    return status;
}
