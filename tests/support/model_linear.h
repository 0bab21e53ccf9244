#ifndef TEST_SUPPORT_MODEL_LINEAR_H
#define TEST_SUPPORT_MODEL_LINEAR_H

#include "support/model.h"

/* `bias` may be NULL. */
model_node *model_linear(model *m, model_node *input, model_node *weight, model_node *bias);

model_node *model_random_linear(model *m, model_node *x, bool exact);

#endif
