/* Convolution, plain and transposed. */
#ifndef TS_OPS_CONV_CONV_H
#define TS_OPS_CONV_CONV_H

#include <tilespill/conv.h>

#include "ops/op.h"
#include "ops/window.h"

/* A node's inputs. The bias is optional. */
enum {
    TS_CONV_INPUT,
    TS_CONV_WEIGHT,
    TS_CONV_BIAS
};

extern const ts_op ts_conv_op;
extern const ts_kernels ts_conv_kernels;

/* A node's parameters: the public options, whose zeros inference replaces with their defaults. */
typedef struct __attribute__((may_alias)) ts_conv_settings {
    int64_t stride[TS_MAX_SPATIAL_AXES], dilation[TS_MAX_SPATIAL_AXES];
    int64_t padding_before[TS_MAX_SPATIAL_AXES], padding_after[TS_MAX_SPATIAL_AXES];
    int64_t output_padding[TS_MAX_SPATIAL_AXES];
    int64_t groups, transposed;
} ts_conv_settings;

ts_conv_settings ts_conv_settings_of(const ts_conv_options *options);

static inline const ts_conv_settings *ts_conv_parameters(const ts_node *node)
{
    return (const ts_conv_settings *)node->parameters;
}

static inline ts_window ts_conv_window(const ts_node *node, int axis)
{
    const ts_conv_settings *conv = ts_conv_parameters(node);
    return (ts_window){ node->inputs[TS_CONV_WEIGHT].size[axis], conv->stride[axis - 2],
                        conv->dilation[axis - 2], conv->padding_before[axis - 2] };
}

ts_status ts_conv_infer(ts_node *node);

#endif
