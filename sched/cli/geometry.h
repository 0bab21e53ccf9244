/* What `conv` and `plan conv` share: a convolution's options, and the axes of its input. */
#ifndef TS_CLI_GEOMETRY_H
#define TS_CLI_GEOMETRY_H

#include <tilespill/conv.h>

#include "cli/arguments.h"

extern const cli_option_group cli_geometry_options;

/* The weight's shape tells how many values an option may have. */
cli_outcome cli_geometry_read(const cli_arguments *arguments, const ts_tensor *weight,
                              ts_conv_options *out);

/* As in PyTorch, an input with one axis fewer than the weight is a batch of one. This gives it
 * the axis, and refuses any other difference in rank. */
cli_outcome cli_geometry_batch(const ts_tensor *weight, ts_tensor *input);

#endif
