/* Arranging values, for the lowering of other layers. Each gives back the input itself where
 * nothing would change. Axes do not count from the end. */
#ifndef TS_API_LAYERS_ARRANGE_H
#define TS_API_LAYERS_ARRANGE_H

#include "api/layer.h"

/* Every size is literal: none stands for the input's, or for what is left. */
ts_status ts_layer_reshape(const ts_layer_call *call, int64_t input, const ts_shape *shape,
                           int64_t *out);

/* Axis i of the result is axis axes[i] of the input. Each axis appears once. */
ts_status ts_layer_permute(const ts_layer_call *call, int64_t input, const int *axes, int64_t *out);

/* Every `step`th element of `span`, which is inside the axis. */
ts_status ts_layer_slice(const ts_layer_call *call, int64_t input, int axis, ts_span span,
                         int64_t step, int64_t *out);

/* One or more values that agree on every other axis. */
ts_status ts_layer_concatenate(const ts_layer_call *call, const int64_t *inputs, int count,
                               int axis, int64_t *out);

#endif
