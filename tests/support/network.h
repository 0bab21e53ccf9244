/* A graph beside its untiled evaluation in double precision. */
#ifndef TEST_SUPPORT_NETWORK_H
#define TEST_SUPPORT_NETWORK_H

#include "api/call.h"
#include "support/array.h"
#include "support/reference.h"

#define NETWORK_VALUES 40

typedef struct network_value {
    reference_conv conv; /* if that is its operation */
    test_array value, gradient;
    bool is_output;      /* its value is a result, and its gradient is given */
    bool wants_gradient; /* of an input */
    test_array given;    /* the part of an output's gradient that comes from outside */
} network_value;

/* Starts zeroed but for the three formats. */
typedef struct network {
    ts_dtype dtype;
    test_layout layout;
    bool on_gpu;
    ts_dag graph;
    network_value values[NETWORK_VALUES];
} network;

/* These return the new value. Inputs hold -1, 0 and 1, and have their gradients wanted. */
int64_t network_input(network *net, ts_shape shape);
/* `bias` may be -1. */
int64_t network_conv(network *net, reference_conv conv, int64_t input, int64_t weight,
                     int64_t bias);
/* The same, with a new weight and bias. */
int64_t network_layer(network *net, reference_conv conv, int64_t input);
int64_t network_relu(network *net, int64_t input);
int64_t network_sum(network *net, int64_t input);
void network_output(network *net, int64_t value);

/* Works out every value and gradient. Returns the largest of them, to see that they are exact. */
double network_evaluate(network *net);

/* The arguments of the passes, with their results spoiled. Returns how many there are. */
int network_arguments(network *net, bool forward_pass, bool backward_pass, ts_argument *out);
ts_status network_run(network *net, ts_context *context, bool forward_pass, bool backward_pass);
void network_expect(network *net, bool forward_pass, bool backward_pass);

void network_destroy(network *net);

#endif
