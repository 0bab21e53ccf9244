/** @file
 *  Deformable convolution in two dimensions, with torchvision's shapes. */
#ifndef TILESPILL_DEFORM_H
#define TILESPILL_DEFORM_H

#include <tilespill/conv.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Adds a convolution whose taps are moved by `offset`. That is [N, 2 * offset groups * taps, H, W]
 *  over the output's H and W, with y before x; its channels set the number of offset groups. `mask`
 *  has half as many, or is TS_VALUE_NONE for the first version of the operation. `bias` may be
 *  TS_VALUE_NONE. It cannot be transposed. */
TS_API ts_value ts_graph_deform_conv(ts_graph *graph, ts_value input, ts_value offset,
                                     ts_value mask, ts_value weight, ts_value bias,
                                     const ts_conv_options *options);

#ifdef __cplusplus
}
#endif

#endif
