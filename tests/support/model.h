/* A public graph beside its untiled evaluation in double precision. Each kind of layer has a
 * model_*.c file, which adds it to both. */
#ifndef TEST_SUPPORT_MODEL_H
#define TEST_SUPPORT_MODEL_H

#include <stddef.h>

#include <tilespill/tilespill.h>

#include "support/array.h"
#include "support/reference.h"

#define MODEL_NODES 400
#define MODEL_OPERANDS 8

typedef struct model model;
typedef struct model_node model_node;

/* A layer from its definition, on row-major values. */
typedef struct model_reference {
    void (*forward)(const model *m, model_node *node);  /* sets node->value.values */
    void (*backward)(const model *m, model_node *node); /* adds to its inputs' gradient.values */
} model_reference;

struct model_node {
    ts_value id;
    const model_reference *reference;   /* NULL for an input */
    model_node *inputs[MODEL_OPERANDS]; /* NULL where left out */
    void *settings;                     /* the reference's own */
    test_array value, gradient;
    bool wants_gradient; /* of an input */
    bool is_output;
    test_array given; /* the part of an output's gradient that comes from outside */
    double *updated;  /* if not NULL, what a forward pass leaves in an input's memory; owned */
};

/* Starts zeroed but for the first four. */
struct model {
    ts_dtype dtype; /* of the tensors, and the precision */
    test_layout layout;
    bool on_gpu;
    ts_pass_options options;
    ts_graph *graph;
    double floor;  /* a difference that is always allowed, since some gradients are mathematically
                      zero */
    int measures;  /* layers that measure their data first, in a pass with a budget of its own */
    bool one_rank; /* its callbacks keep state that threads cannot share */
    int count;
    model_node *nodes[MODEL_NODES];
};

/* It holds -1, 0 and 1, and has its gradient wanted. The first call makes the graph. */
model_node *model_input(model *m, ts_shape shape);

/* Gives an input real numbers from `low` to `high`. */
void model_fill(model_node *input, double low, double high);

/* The node's value in the graph, or TS_VALUE_NONE for NULL. */
ts_value model_id(const model_node *node);

/* Records the layer that the caller has just added as `id`, and works out its value. `shape` is the
 * reference's own. `settings` is copied. */
model_node *model_add(model *m, ts_value id, const model_reference *reference, ts_shape shape,
                      model_node *const *inputs, int count, const void *settings, size_t bytes);

/* Its gradient from outside holds -1, 0 and 1. */
void model_output(model *m, model_node *node);

/* Works out every value and gradient, and returns the largest of them. */
double model_evaluate(model *m);

/* Binds the inputs and outputs, with the results spoiled and the inputs restored. */
void model_bind(model *m);

/* With their size and precision set. */
ts_pass_options model_options(const model *m);

/* Binds, and runs both passes. `out` gets the sum of their reports, and may be NULL. */
ts_status model_run(model *m, ts_context *context, ts_report *out);

/* Compares the memory of the results with the evaluation, to `tolerance` times the largest element
 * of each, and sees that the inputs are unchanged. */
void model_expect(model *m, double tolerance);

/* Sees that the inputs are unchanged, but for running statistics. */
void model_expect_inputs(model *m);

/* One of three that model_close_devices() destroys, with one to three devices. */
ts_context *model_random_context(void);

/* What a budget has beyond the smallest. */
uint64_t model_random_slack(const model *m);

/* Runs in the smallest budget that the library names, or somewhat more. */
ts_report model_run_in_a_random_budget(model *m, ts_context *context);

/* Gives the context about the least host budget that the step can run in, and returns it. */
uint64_t model_smallest_host_budget(model *m, ts_context *context);

/* Evaluates, runs on one to three devices in a random budget that is close to the smallest, and
 * compares; and now and then again on several ranks. Returns the tiles of both passes. */
uint64_t model_check(model *m, double tolerance);

/* Draws the layout, and on CUDA where the tensors lie. */
model model_random_format(ts_dtype dtype);

void model_destroy(model *m);

/* A cmocka group teardown: destroys model_check()'s contexts, and calls test_close_device(). */
int model_close_devices(void **state);

/* `bias` may be NULL. */
model_node *model_conv(model *m, reference_conv conv, model_node *input, model_node *weight,
                       model_node *bias);
/* The same, with a new weight and bias. */
model_node *model_conv_layer(model *m, reference_conv conv, model_node *input);

#endif
