/* The sum and the product of two inputs of one rank. An axis of size one is repeated to match. */
#ifndef TS_OPS_BINARY_BINARY_H
#define TS_OPS_BINARY_BINARY_H

#include "ops/op.h"

extern const ts_op ts_add_op;
extern const ts_op ts_multiply_op;
extern const ts_kernels ts_binary_kernels;

/* The shape that two of any ranks broadcast to, with their last axes lined up. */
ts_status ts_binary_shape(const ts_shape *first, const ts_shape *second, ts_shape *out);

#endif
