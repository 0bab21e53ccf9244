/* Whole networks in a model. */
#ifndef TEST_SUPPORT_MODEL_NETWORK_H
#define TEST_SUPPORT_MODEL_NETWORK_H

#include "support/model.h"

/* A square kernel with padding of half its size. Its weights are mostly zero, so that whole numbers
 * stay small through many layers. */
model_node *model_sparse_conv(model *m, model_node *x, int64_t channels, int64_t kernel,
                              int64_t stride);

/* relu(x + conv(relu(conv(x)))), with a convolution on the shortcut too if the stride is not 1. */
model_node *model_residual_block(model *m, model_node *x, int64_t stride);

/* Branches and joins of every kind of layer, with several outputs and some inputs frozen. If
 * `exact`, whole numbers stay whole; otherwise every layer is smooth. */
void model_random_network(model *m, bool exact);

#endif
