#include "standins/selftest/dnn_support.h"

#include <dlfcn.h>
#include <stdlib.h>

#define MOST_CONFIGS 64
#define SET(descriptor, name, type, count, values) \
    OK(dnn.cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_##type, count, values))
#define SET_PART(descriptor, name, part) \
    SET(descriptor, name, BACKEND_DESCRIPTOR, 1, (cudnnBackendDescriptor_t[]){ part })

test_dnn dnn;

static cudnnBackendDescriptor_t descriptors[2048];
static size_t descriptor_count;

int dnn_open(void **state)
{
    const char *path = getenv("TILESPILL_CUDNN");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!library) {
        print_error("TILESPILL_CUDNN must name the stand-in\n");
        return -1;
    }
#define LOAD(name) assert_non_null(dnn.name = dlsym(library, #name));
    DNN_FUNCTIONS(LOAD)
#undef LOAD
    rig_open(state);
    OK(dnn.cudnnCreate(&dnn.handle));
    OK(dnn.cudnnSetStream(dnn.handle, rig.first));
    return 0;
}

void destroy_descriptors(void)
{
    while (descriptor_count > 0)
        OK(dnn.cudnnBackendDestroyDescriptor(descriptors[--descriptor_count]));
}

int dnn_close(void **state)
{
    standin_controls.restore();
    OK(cuCtxSynchronize());
    destroy_descriptors();
    OK(dnn.cudnnDestroy(dnn.handle));
    return rig_close(state);
}

static cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t type)
{
    assert_true(descriptor_count < COUNT(descriptors));
    OK(dnn.cudnnBackendCreateDescriptor(type, &descriptors[descriptor_count]));
    return descriptors[descriptor_count++];
}

static cudnnBackendDescriptor_t tensor(const test_problem *p, int64_t id, int64_t outer,
                                       int64_t channels, int64_t width)
{
    int64_t size[] = { outer, channels, 1, width }, alignment = 16;
    int64_t stride[] = { width * channels, 1, width * channels, channels };
    cudnnBackendDescriptor_t self = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    SET(self, CUDNN_ATTR_TENSOR_DATA_TYPE, DATA_TYPE, 1, &p->type);
    SET(self, CUDNN_ATTR_TENSOR_DIMENSIONS, INT64, 4, size);
    SET(self, CUDNN_ATTR_TENSOR_STRIDES, INT64, 4, stride);
    SET(self, CUDNN_ATTR_TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(self, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, INT64, 1, &alignment);
    OK(dnn.cudnnBackendFinalize(self));
    return self;
}

static cudnnBackendDescriptor_t window(const test_problem *p)
{
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int64_t axes = 2, before[] = { 0, p->before }, after[] = { 0, p->after };
    int64_t stride[] = { 1, p->stride }, dilation[] = { 1, p->dilation };
    cudnnBackendDescriptor_t self = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    SET(self, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, &sums);
    SET(self, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, &mode);
    SET(self, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, INT64, 1, &axes);
    SET(self, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, INT64, axes, before);
    SET(self, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, INT64, axes, after);
    SET(self, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, INT64, axes, stride);
    SET(self, CUDNN_ATTR_CONVOLUTION_DILATIONS, INT64, axes, dilation);
    OK(dnn.cudnnBackendFinalize(self));
    return self;
}

#define NAMES(kind, prefix, x, w, y)                               \
    {                                                              \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR,   \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##prefix##_CONV_DESC, \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##prefix##_##x,       \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##prefix##_##w,       \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##prefix##_##y        \
    }

static const struct operation_names {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t window, x, w, y;
} operation_names[] = {
    [ROLE_X] = NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [ROLE_W] = NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    [ROLE_Y] = NAMES(FORWARD, FORWARD, X, W, Y),
};

static cudnnBackendDescriptor_t graph_for(const test_problem *p)
{
    const struct operation_names *names = &operation_names[p->result];
    cudnnBackendDescriptor_t operation = create(names->type);
    SET_PART(operation, names->window, window(p));
    SET_PART(operation, names->x, tensor(p, ROLE_X, 1, p->inputs, p->x_width));
    SET_PART(operation, names->w, tensor(p, ROLE_W, p->outputs, p->inputs / p->groups, p->w_width));
    SET_PART(operation, names->y, tensor(p, ROLE_Y, 1, p->outputs, p->y_width));
    if (dnn.cudnnBackendFinalize(operation) != CUDNN_STATUS_SUCCESS)
        return NULL;

    cudnnBackendDescriptor_t graph = create(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, HANDLE, 1, &dnn.handle);
    SET_PART(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    return dnn.cudnnBackendFinalize(graph) == CUDNN_STATUS_SUCCESS ? graph : NULL;
}

static int64_t rank_engines(cudnnBackendDescriptor_t graph, cudnnBackendDescriptor_t *configs)
{
    cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    cudnnBackendDescriptor_t heuristic = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    SET_PART(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    SET(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, HEUR_MODE, 1, &mode);
    OK(dnn.cudnnBackendFinalize(heuristic));
    for (int i = 0; i < MOST_CONFIGS; i++)
        configs[i] = create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int64_t count = 0;
    OK(dnn.cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, MOST_CONFIGS, &count, configs));
    return count;
}

static bool uses_tensor_cores(cudnnBackendDescriptor_t config)
{
    cudnnBackendDescriptor_t engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    OK(dnn.cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                    CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
    OK(dnn.cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                    CUDNN_TYPE_NUMERICAL_NOTE, COUNT(notes), &count, notes));
    for (int64_t i = 0; i < count; i++)
        if (notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
            return true;
    return false;
}

static test_plan plan_from(cudnnBackendDescriptor_t config)
{
    test_plan plan = { create(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR), 0 };
    int64_t count;
    SET(plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, HANDLE, 1, &dnn.handle);
    SET_PART(plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (dnn.cudnnBackendFinalize(plan.descriptor) != CUDNN_STATUS_SUCCESS)
        return (test_plan){ 0 };
    OK(dnn.cudnnBackendGetAttribute(plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                    CUDNN_TYPE_INT64, 1, &count, &plan.workspace_bytes));
    return plan;
}

test_plan plan_for(const test_problem *problem, test_wish wish)
{
    cudnnBackendDescriptor_t graph = graph_for(problem), configs[MOST_CONFIGS];
    int64_t count = graph ? rank_engines(graph, configs) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (wish == (uses_tensor_cores(configs[i]) ? WANT_NO_TENSOR_CORES : WANT_TENSOR_CORES))
            continue;
        test_plan plan = plan_from(configs[i]);
        if (plan.descriptor && (wish != WANT_WORKSPACE || plan.workspace_bytes > 0))
            return plan;
    }
    return (test_plan){ 0 };
}

cudnnStatus_t execute(test_plan plan, CUdeviceptr x, CUdeviceptr w, CUdeviceptr y,
                      CUdeviceptr workspace)
{
    /* Not in the order of the roles: operands must be matched by id. */
    int64_t ids[] = { ROLE_Y, ROLE_X, ROLE_W };
    void *pointers[] = { (void *)y, (void *)x, (void *)w }, *scratch = (void *)workspace;
    cudnnBackendDescriptor_t pack = create(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    SET(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, INT64, 3, ids);
    SET(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, VOID_PTR, 3, pointers);
    SET(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &scratch);
    OK(dnn.cudnnBackendFinalize(pack));
    return dnn.cudnnBackendExecute(dnn.handle, plan.descriptor, pack);
}
