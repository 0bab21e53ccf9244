/* A product along axis 1 of an input of two or more axes, in groups. Its operands are numbered as a
 * convolution's.
 *
 * Axis 0 of the weight is the output's channels. Its other axes, in channels-last order, are the
 * channels of one group of the input, so [out, in, rows, columns] serves as
 * [out, rows * columns * in]. */
#ifndef TS_OPS_LINEAR_LINEAR_H
#define TS_OPS_LINEAR_LINEAR_H

#include "ops/conv/conv.h"

extern const ts_op ts_linear_op;

typedef struct __attribute__((may_alias)) ts_linear_settings {
    int64_t groups;
} ts_linear_settings;

#endif
