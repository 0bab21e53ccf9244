#ifndef STANDIN_DNN_DESCRIPTOR_H
#define STANDIN_DNN_DESCRIPTOR_H

#include "standins/dnn/facts.h"

/* What a caller's cudnnBackendDescriptor_t points to. */
typedef struct standin_descriptor {
    cudnnBackendDescriptor_t real;
    cudnnBackendDescriptorType_t type;
    bool finalised;
    bool has_run; /* if it is a plan */
    standin_facts facts;
} standin_descriptor;

#endif
