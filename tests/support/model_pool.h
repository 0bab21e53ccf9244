/* Pooling in a model. Options need no `struct_size`, and may leave defaults at zero. */
#ifndef TEST_SUPPORT_MODEL_POOL_H
#define TEST_SUPPORT_MODEL_POOL_H

#include "support/model.h"

model_node *model_max_pool(model *m, model_node *x, ts_pool_options options);
model_node *model_average_pool(model *m, model_node *x, ts_pool_options options);
model_node *model_global_max_pool(model *m, model_node *x);

/* The same window on every axis. */
ts_pool_options model_pool_options(int64_t kernel, int64_t stride, int64_t padding);

/* Options under which every window has a tap on the input, and the output is no larger than it. */
ts_pool_options model_random_pool_options(const ts_shape *input);

/* A maximum if `exact`, and otherwise an average. */
model_node *model_random_pool(model *m, model_node *x, bool exact);

#endif
