/* Every descriptor call goes to the real cuDNN, with the profile in the handle's place. The
 * driver's lock is not held meanwhile, so threads meet inside cuDNN as they would with a GPU. */
#include "standins/dnn/descriptor.h"

#include <stdlib.h>

#include "standins/dnn/handle.h"
#include "standins/dnn/real.h"
#include "standins/driver/object.h"
#include "standins/driver/queue.h"

#define TRY(call)                            \
    do {                                     \
        cudnnStatus_t outcome = (call);      \
        if (outcome != CUDNN_STATUS_SUCCESS) \
            return outcome;                  \
    } while (0)

static cudnnStatus_t check_live(cudnnBackendDescriptor_t descriptor, const char *call)
{
    STANDIN_LOCK_AS(call);
    bool live = standin_object_check(STANDIN_DNN_DESCRIPTOR, descriptor) == CUDA_SUCCESS;
    return live ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

static cudnnStatus_t not_modelled(const char *what, int number)
{
    return STANDIN_REFUSE(CUDNN_STATUS_INTERNAL_ERROR, "%s %d is not modelled", what, number);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    standin_descriptor fresh = { .type = descriptorType };
    if (!standin_facts_start(&fresh.facts, descriptorType))
        return not_modelled("descriptor type", descriptorType);
    STANDIN_MAY_LACK_MEMORY(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    TRY(standin_real()->cudnnBackendCreateDescriptor(descriptorType, &fresh.real));

    STANDIN_LOCK();
    standin_descriptor *self = standin_object_create(STANDIN_DNN_DESCRIPTOR, sizeof *self);
    *self = fresh;
    *descriptor = self;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    TRY(check_live(descriptor, __func__));
    standin_descriptor *self = descriptor;
    cudnnStatus_t status = standin_real()->cudnnBackendDestroyDescriptor(self->real);

    STANDIN_LOCK();
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        standin_queue_forget(standin_span_at((uintptr_t)self, 1), "plan");
    standin_object_destroy(STANDIN_DNN_DESCRIPTOR, self);
    return status;
}

static cudnnStatus_t set_real_part(cudnnBackendDescriptor_t real, cudnnBackendAttributeName_t name,
                                   cudnnBackendDescriptor_t part)
{
    return standin_real()->cudnnBackendSetAttribute(real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                                    &part);
}

static cudnnStatus_t set_handle(standin_descriptor *self, cudnnBackendAttributeName_t name,
                                int64_t count, const cudnnHandle_t *handles)
{
    bool is_graph = self->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
    bool is_plan = self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    if (count != 1 || self->finalised ||
        !((is_graph && name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) ||
          (is_plan && name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE)))
        return STANDIN_REFUSE(CUDNN_STATUS_BAD_PARAM, "attribute %d takes no handle here", name);
    self->facts.handle = handles[0];
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_part(standin_descriptor *self, cudnnBackendAttributeName_t name,
                              int64_t count, standin_descriptor *const *parts)
{
    if (count != 1)
        return not_modelled("a list for attribute", name);
    TRY(check_live(parts[0], "cudnnBackendSetAttribute"));
    TRY(set_real_part(self->real, name, parts[0]->real));
    if (!standin_facts_link(&self->facts, name, &parts[0]->facts))
        return not_modelled("attribute", name);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    TRY(check_live(descriptor, __func__));
    standin_descriptor *self = descriptor;
    if (!arrayOfElements)
        return STANDIN_REFUSE(CUDNN_STATUS_BAD_PARAM, "attribute %d is NULL", attributeName);
    if (attributeType == CUDNN_TYPE_HANDLE)
        return set_handle(self, attributeName, elementCount, arrayOfElements);
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        return set_part(self, attributeName, elementCount, arrayOfElements);

    TRY(standin_real()->cudnnBackendSetAttribute(self->real, attributeName, attributeType,
                                                 elementCount, arrayOfElements));
    if (!standin_facts_note(&self->facts, attributeName, attributeType, elementCount,
                            arrayOfElements))
        return not_modelled("this value of attribute", attributeName);
    return CUDNN_STATUS_SUCCESS;
}

static unsigned numerical_notes(cudnnBackendDescriptor_t config)
{
    const standin_real_dnn *real = standin_real();
    cudnnBackendDescriptor_t engine;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count;
    if (real->cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
        real->cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) ||
        real->cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                       CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                                       &count, notes))
        standin_fatal("cuDNN does not give the notes of an engine that it offers");
    real->cudnnBackendDestroyDescriptor(engine);

    unsigned set = 0;
    for (int64_t i = 0; i < count; i++)
        set |= 1U << notes[i];
    return set;
}

static bool engines_are_withheld(void)
{
    STANDIN_LOCK();
    return standin.engines_withheld;
}

/* The caller supplies empty descriptors, and cuDNN fills them. */
static cudnnStatus_t get_parts(const standin_descriptor *self, cudnnBackendAttributeName_t name,
                               int64_t room, int64_t *count, standin_descriptor *const *parts)
{
    bool configs = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
    if (!configs && name != CUDNN_ATTR_ENGINECFG_ENGINE)
        return not_modelled("reading attribute", name);
    for (int64_t i = 0; i < room; i++)
        TRY(check_live(parts[i], "cudnnBackendGetAttribute"));

    cudnnBackendDescriptor_t *reals = standin_calloc((room + 1) * sizeof *reals);
    for (int64_t i = 0; i < room; i++)
        reals[i] = parts[i]->real;
    int64_t found = 0;
    cudnnStatus_t status = standin_real()->cudnnBackendGetAttribute(
        self->real, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &found, parts ? reals : NULL);
    if (configs && engines_are_withheld())
        found = 0;
    for (int64_t i = 0; i < room; i++)
        parts[i]->real = reals[i];
    free(reals);
    TRY(status);

    for (int64_t i = 0; configs && i < room && i < found; i++) {
        parts[i]->facts.convolution = self->facts.convolution;
        parts[i]->facts.convolution.notes = numerical_notes(parts[i]->real);
    }
    if (count)
        *count = found;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    TRY(check_live(descriptor, __func__));
    const standin_descriptor *self = descriptor;
    if (requestedElementCount < 0 || (requestedElementCount > 0 && !arrayOfElements))
        return STANDIN_REFUSE(CUDNN_STATUS_BAD_PARAM, "attribute %d has no room", attributeName);
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        return get_parts(self, attributeName, requestedElementCount, elementCount, arrayOfElements);
    return standin_real()->cudnnBackendGetAttribute(self->real, attributeName, attributeType,
                                                    requestedElementCount, elementCount,
                                                    arrayOfElements);
}

static cudnnStatus_t finalise_plan(standin_descriptor *self)
{
    const standin_real_dnn *real = standin_real();
    int64_t count;
    TRY(set_real_part(self->real, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, standin_profile()));
    TRY(real->cudnnBackendFinalize(self->real));
    TRY(real->cudnnBackendGetAttribute(self->real, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                       CUDNN_TYPE_INT64, 1, &count, &self->facts.workspace_bytes));
    STANDIN_LOCK_AS("cudnnBackendFinalize");
    standin_queue_may_wait(self->facts.handle->context); /* it may load kernels */
    standin.counters.dnn_plans++;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalise(standin_descriptor *self)
{
    STANDIN_MAY_LACK_MEMORY(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    if (self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        return finalise_plan(self);
    if (self->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        TRY(set_real_part(self->real, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, standin_profile()));
    return standin_real()->cudnnBackendFinalize(self->real);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    TRY(check_live(descriptor, __func__));
    standin_descriptor *self = descriptor;
    bool uses_handle = self->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ||
                       self->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ||
                       self->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
    if (uses_handle && !standin_handle_enter(self->facts.handle, __func__))
        return CUDNN_STATUS_BAD_PARAM;
    cudnnStatus_t status = finalise(self);
    self->finalised |= status == CUDNN_STATUS_SUCCESS;
    if (uses_handle)
        standin_handle_leave(self->facts.handle);
    return status;
}
