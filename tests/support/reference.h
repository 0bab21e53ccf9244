/* Convolution straight from its definition, in double precision, on row-major values. */
#ifndef TEST_SUPPORT_REFERENCE_H
#define TEST_SUPPORT_REFERENCE_H

#include <tilespill/conv.h>

#include "core/region.h"

/* Every option is given: none is left at zero for its default. */
typedef struct reference_conv {
    ts_conv_options options;
    ts_shape input, weight, output;
} reference_conv;

/* Sets the output's shape, and returns whether each spatial axis has an element. */
bool reference_conv_shape(reference_conv *conv);

/* `bias` may be NULL. */
void reference_conv_forward(const reference_conv *conv, const double *input, const double *weight,
                            const double *bias, double *output);

/* Adds to the gradients. The bias's may be NULL. */
void reference_conv_backward(const reference_conv *conv, const double *input, const double *weight,
                             const double *output_gradient, double *input_gradient,
                             double *weight_gradient, double *bias_gradient);

#endif
