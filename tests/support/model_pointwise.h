/* The layers of pointwise.h, with their references. */
#ifndef TEST_SUPPORT_MODEL_POINTWISE_H
#define TEST_SUPPORT_MODEL_POINTWISE_H

#include "support/model.h"

model_node *model_relu(model *m, model_node *x);
model_node *model_leaky_relu(model *m, model_node *x, double slope);
model_node *model_clamp(model *m, model_node *x, double low, double high);
model_node *model_hardtanh(model *m, model_node *x, double low, double high);
model_node *model_sigmoid(model *m, model_node *x);
model_node *model_tanh(model *m, model_node *x);
model_node *model_silu(model *m, model_node *x);
model_node *model_gelu(model *m, model_node *x, bool approximate);
model_node *model_detach(model *m, model_node *x);
model_node *model_add_values(model *m, model_node *a, model_node *b);
model_node *model_multiply(model *m, model_node *a, model_node *b);
model_node *model_dropout(model *m, model_node *x, double probability);

/* A shape that broadcasts to this one: some sizes become one, and leading axes may go. */
ts_shape model_random_broadcast(ts_shape shape);

/* A layer whose result has the shape of x. It may add an input. */
model_node *model_random_pointwise(model *m, model_node *x, bool exact);

#endif
