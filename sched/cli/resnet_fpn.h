/* torchvision's ResNet-50 with a feature pyramid, as a graph whose tensors have no data. */
#ifndef TS_CLI_RESNET_FPN_H
#define TS_CLI_RESNET_FPN_H

#include <stdbool.h>

#include <tilespill/graph.h>

typedef struct cli_resnet_fpn {
    ts_tensor image;  /* [batch, channels, height, width] */
    bool frozen_norm; /* batch normalisation keeps its statistics, weights and biases */
    bool trained;     /* gradients are bound */
} cli_resnet_fpn;

/* Adds the network and binds its one output, the sum of the mean squares of P2 to P6. */
ts_status cli_resnet_fpn_build(const cli_resnet_fpn *options, ts_graph *graph);

#endif
