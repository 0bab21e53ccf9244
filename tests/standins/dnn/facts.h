/* What execution needs to know of a descriptor. It is noted as attributes are set, and copied from
 * tensor to operation, graph, heuristic, engine configuration and plan. */
#ifndef STANDIN_DNN_FACTS_H
#define STANDIN_DNN_FACTS_H

#include "standins/dnn/convolution.h"

typedef struct standin_pack {
    int64_t id_count, pointer_count;
    int64_t ids[STANDIN_ROLES];
    void *pointers[STANDIN_ROLES];
    void *workspace;
} standin_pack;

/* Which of these mean anything depends on the descriptor's type. */
typedef struct standin_facts {
    standin_tensor tensor;
    standin_convolution convolution;
    standin_pack pack;
    cudnnHandle_t handle;
    int64_t workspace_bytes;
} standin_facts;

/* False for a type of descriptor that is not modelled. */
bool standin_facts_start(standin_facts *facts, cudnnBackendDescriptorType_t type);

/* These take what the real cuDNN has accepted. False for what is not modelled, since ignoring it
 * could give a result that a GPU would not. */
bool standin_facts_note(standin_facts *facts, cudnnBackendAttributeName_t name,
                        cudnnBackendAttributeType_t type, int64_t count, const void *values);
bool standin_facts_link(standin_facts *facts, cudnnBackendAttributeName_t name,
                        const standin_facts *part);

#endif
