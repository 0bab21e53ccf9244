#ifndef TEST_SUPPORT_MODEL_DEFORM_H
#define TEST_SUPPORT_MODEL_DEFORM_H

#include "support/model.h"

/* `mask` and `bias` may be NULL. */
model_node *model_deform_conv(model *m, reference_conv conv, model_node *input, model_node *offset,
                              model_node *mask, model_node *weight, model_node *bias);

/* The same, with a new weight and bias. */
model_node *model_deform_conv_layer(model *m, reference_conv conv, model_node *input,
                                    model_node *offset, model_node *mask);

/* A convolution of four axes that is not transposed, and at most doubles `input`. */
reference_conv model_deform_random_conv(ts_shape input);

/* A divisor of `channels`, for a number of groups or of offset groups. */
int64_t model_deform_random_groups(int64_t channels);

ts_shape model_deform_mask_shape(const reference_conv *conv, int64_t offset_groups);

/* An input of offsets from -reach to reach, in steps of 1 / `parts`. */
model_node *model_deform_offsets(model *m, const reference_conv *conv, int64_t offset_groups,
                                 int64_t reach, int64_t parts);

model_node *model_random_deform(model *m, model_node *x, bool exact);

#endif
