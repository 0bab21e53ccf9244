/* Operations that move each element to at most one place. Their kernels are the device's strided
 * copies, so one serves every device, and the backward pass is the same copy the other way. */
#ifndef TS_OPS_ARRANGE_ARRANGE_H
#define TS_OPS_ARRANGE_ARRANGE_H

#include "ops/op.h"

/* Its parameters are the output's ts_shape, with zeros past the rank. */
extern const ts_op ts_reshape_op;

/* Axis i of the output is axis axes[i] of the input. Entries past the rank are zero. */
typedef struct __attribute__((may_alias)) ts_permute_settings {
    int64_t axes[TS_MAX_RANK];
} ts_permute_settings;

extern const ts_op ts_permute_op;

/* `count` elements, all inside the axis. The step is positive, and at most the axis's size. */
typedef struct __attribute__((may_alias)) ts_slice_settings {
    int64_t axis, begin, count, step;
} ts_slice_settings;

extern const ts_op ts_slice_op;

/* Its one parameter is the axis. The inputs agree on every other. */
extern const ts_op ts_concatenate_op;

#endif
