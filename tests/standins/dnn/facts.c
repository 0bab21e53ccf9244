#include "standins/dnn/facts.h"

#include <string.h>

bool standin_facts_start(standin_facts *facts, cudnnBackendDescriptorType_t type)
{
    *facts = (standin_facts){ .convolution = { .alpha = 1, .result = STANDIN_Y } };
    switch (type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        facts->convolution.result = STANDIN_X;
        return true;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        facts->convolution.result = STANDIN_W;
        return true;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        return true;
    default:
        return false;
    }
}

static bool keep(void *field, size_t room, const void *values, size_t bytes)
{
    if (bytes <= room)
        memcpy(field, values, bytes);
    return bytes <= room;
}

#define KEEP(field) keep(&(field), sizeof(field), values, sizeof(field))
#define KEEP_ALL(field) keep(field, sizeof(field), values, count * sizeof *(field))

static bool keep_factor(double *factor, cudnnBackendAttributeType_t type, const void *value)
{
    *factor = type == CUDNN_TYPE_FLOAT ? *(const float *)value : *(const double *)value;
    return true;
}

static bool is_modelled(cudnnDataType_t type)
{
    return type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

bool standin_facts_note(standin_facts *facts, cudnnBackendAttributeName_t name,
                        cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    standin_window *window = &facts->convolution.window;
    switch (name) {
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
        return KEEP(facts->tensor.id);
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
        return KEEP(facts->tensor.alignment);
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
        return KEEP(facts->tensor.type) && is_modelled(facts->tensor.type);
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        facts->tensor.rank = count;
        return count <= 2 + STANDIN_MAX_AXES && KEEP_ALL(facts->tensor.size);
    case CUDNN_ATTR_TENSOR_STRIDES:
        return KEEP_ALL(facts->tensor.stride);

    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE:
        return KEEP(window->sums);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
        return KEEP(window->mode);
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
        return KEEP_ALL(window->pad);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
        return KEEP_ALL(window->stride);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
        return KEEP_ALL(window->dilation);

    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
        return keep_factor(&facts->convolution.alpha, type, values);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
        return keep_factor(&facts->convolution.beta, type, values);

    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
        facts->pack.id_count = count;
        return KEEP_ALL(facts->pack.ids);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
        facts->pack.pointer_count = count;
        return KEEP_ALL(facts->pack.pointers);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
        return KEEP(facts->pack.workspace);

    /* These only decide what cuDNN accepts and offers. */
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS:
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS:
    case CUDNN_ATTR_ENGINEHEUR_MODE:
        return true;
    default:
        return false;
    }
}

bool standin_facts_link(standin_facts *facts, cudnnBackendAttributeName_t name,
                        const standin_facts *part)
{
    standin_convolution *convolution = &facts->convolution;
    switch (name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X:
        convolution->tensors[STANDIN_X] = part->tensor;
        return true;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
        convolution->tensors[STANDIN_W] = part->tensor;
        return true;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
        convolution->tensors[STANDIN_Y] = part->tensor;
        return true;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
        convolution->window = part->convolution.window;
        return true;
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
        facts->handle = part->handle;
        *convolution = part->convolution;
        return true;
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        *convolution = part->convolution;
        return true;
    default:
        return false;
    }
}
