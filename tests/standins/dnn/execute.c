/* Executing a plan: its checks at once, and its work when the handle's stream gets there. */
#include <inttypes.h>
#include <string.h>

#include "standins/dnn/descriptor.h"
#include "standins/dnn/handle.h"
#include "standins/driver/memory.h"
#include "standins/driver/object.h"
#include "standins/driver/stream.h"

#define WORKSPACE STANDIN_ROLES
#define WORKSPACE_ALIGNMENT 16

typedef struct execution {
    standin_work work;
    standin_convolution convolution;
    void *data[STANDIN_ROLES + 1];
    size_t workspace_bytes;
} execution;

static const char *const names[] = {
    [STANDIN_X] = "x", [STANDIN_W] = "w", [STANDIN_Y] = "y", [WORKSPACE] = "the workspace"
};

static void run_execution(standin_work *work)
{
    const execution *self = (const execution *)work;
    if (self->workspace_bytes > 0)
        memset(self->data[WORKSPACE], STANDIN_POISON, self->workspace_bytes);
    standin_convolve(&self->convolution, self->data);
}

/* Call in the order of the indices, which are also those of the work's spans. */
static CUresult bind(execution *self, CUcontext context, int index, const void *pointer,
                     size_t bytes, int64_t alignment)
{
    uintptr_t address = (uintptr_t)pointer;
    STANDIN_TRY(standin_memory_resolve(context, names[index], address, bytes, &self->data[index]));
    if (address % alignment != 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s is not aligned to %" PRId64 " bytes",
                              names[index], alignment);
    standin_work_uses(&self->work, address, bytes);

    int result = self->convolution.result;
    for (int other = 0; other < index; other++) {
        bool written = index == WORKSPACE || index == result || other == result;
        if (written && standin_spans_overlap(self->work.spans[index], self->work.spans[other]))
            return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s overlaps %s", names[index],
                                  names[other]);
    }
    return CUDA_SUCCESS;
}

static const void *pointer_for(const standin_pack *pack, int64_t id)
{
    for (int64_t i = 0; i < pack->id_count && i < pack->pointer_count; i++)
        if (pack->ids[i] == id)
            return pack->pointers[i];
    return NULL;
}

static CUresult bind_all(execution *self, CUcontext context, const standin_pack *pack)
{
    for (int role = 0; role < STANDIN_ROLES; role++) {
        const standin_tensor *tensor = &self->convolution.tensors[role];
        STANDIN_TRY(bind(self, context, role, pointer_for(pack, tensor->id),
                         standin_tensor_span_bytes(tensor), tensor->alignment));
    }
    if (self->workspace_bytes == 0)
        return CUDA_SUCCESS;
    return bind(self, context, WORKSPACE, pack->workspace, self->workspace_bytes,
                WORKSPACE_ALIGNMENT);
}

static CUresult check_finalised(const standin_descriptor *descriptor,
                                cudnnBackendDescriptorType_t type, const char *what)
{
    STANDIN_TRY(standin_object_check(STANDIN_DNN_DESCRIPTOR, descriptor));
    if (descriptor->type != type || !descriptor->finalised)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "the %s is not a finalised one", what);
    return CUDA_SUCCESS;
}

static CUresult submit(cudnnHandle_t handle, standin_descriptor *plan,
                       const standin_descriptor *pack)
{
    STANDIN_LOCK_AS("cudnnBackendExecute");
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(handle->stream, &stream));
    STANDIN_TRY(check_finalised(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, "plan"));
    STANDIN_TRY(check_finalised(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, "variant pack"));
    if (plan->facts.handle != handle)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "the plan was built for another handle");
    if (plan->facts.convolution.window.sums != CUDNN_DATA_FLOAT)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "the plan's sums are not float32");

    execution draft = { .work = { .run = run_execution, .owner = plan },
                        .convolution = plan->facts.convolution,
                        .workspace_bytes = (size_t)plan->facts.workspace_bytes };
    STANDIN_TRY(bind_all(&draft, stream->context, &pack->facts.pack));
    if (standin.plans_refused)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!plan->has_run)
        standin_queue_may_wait(stream->context); /* it may load kernels */
    plan->has_run = true;
    execution *self = standin_calloc(sizeof *self);
    *self = draft;
    STANDIN_TRY(standin_queue_submit(stream, STANDIN_LAUNCH, &self->work));
    standin.counters.dnn_executions++;
    return CUDA_SUCCESS;
}

static cudnnStatus_t status_of(CUresult result)
{
    switch (result) {
    case CUDA_SUCCESS:
        return CUDNN_STATUS_SUCCESS;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    case CUDA_ERROR_NOT_SUPPORTED:
        return CUDNN_STATUS_NOT_SUPPORTED;
    case CUDA_ERROR_ILLEGAL_ADDRESS:
        return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
    default:
        return CUDNN_STATUS_BAD_PARAM;
    }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    if (!standin_handle_enter(handle, __func__))
        return CUDNN_STATUS_BAD_PARAM;
    CUresult result = submit(handle, executionPlan, variantPack);
    standin_handle_leave(handle);
    return status_of(result);
}
