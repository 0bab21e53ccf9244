/* Resizing in a model. */
#ifndef TEST_SUPPORT_MODEL_RESIZE_H
#define TEST_SUPPORT_MODEL_RESIZE_H

#include "support/model.h"

/* `like` may be NULL. The options need no `struct_size`. */
model_node *model_resize(model *m, model_node *x, model_node *like, ts_resize_options options);

/* Only nearest sampling if `exact`. */
model_node *model_random_resize(model *m, model_node *x, bool exact);

#endif
