#include "cli/resnet_fpn.h"

#include <stdarg.h>
#include <stdio.h>

#include <tilespill/tilespill.h>

enum {
    LAYERS = 4,
    STEM_CHANNELS = 64,
    EXPANSION = 4,
    PYRAMID_CHANNELS = 256
};

typedef struct network {
    const cli_resnet_fpn *options;
    ts_graph *graph;
} network;

typedef struct feature {
    ts_value value;
    int64_t channels;
} feature;

typedef struct filter {
    int64_t channels, kernel, stride;
    bool bias;
} filter;

/* Returned by value: name_of(...).text lasts to the end of the statement. */
typedef struct name {
    char text[TS_MAX_NAME_BYTES];
} name;

__attribute__((format(printf, 1, 2))) static name name_of(const char *format, ...)
{
    name result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static feature named(const network *n, ts_value value, int64_t channels, const char *text)
{
    return (feature){ ts_graph_name(n->graph, value, text), channels };
}

/* With no data, a tensor's description serves for its gradient too. */
static ts_value parameter(const network *n, name title, int32_t rank, const int64_t *shape,
                          bool trained)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    if (ts_tensor_describe(NULL, TS_FLOAT32, rank, shape, TS_CHANNELS_FIRST, &tensor) != TS_OK)
        return TS_VALUE_FAILED;
    return ts_graph_parameter(n->graph, title.text, &tensor,
                              trained && n->options->trained ? &tensor : NULL);
}

static feature conv(const network *n, feature x, filter f, const char *module)
{
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    for (int axis = 0; axis < 2; axis++) {
        options.stride[axis] = f.stride;
        options.padding_before[axis] = options.padding_after[axis] = f.kernel / 2;
    }
    const int64_t shape[] = { f.channels, x.channels, f.kernel, f.kernel };
    ts_value weight = parameter(n, name_of("%s.weight", module), 4, shape, true);
    ts_value bias =
        f.bias ? parameter(n, name_of("%s.bias", module), 1, shape, true) : TS_VALUE_NONE;
    return named(n, ts_graph_conv(n->graph, x.value, weight, bias, &options), f.channels, module);
}

static feature norm(const network *n, feature x, const char *module)
{
    ts_norm_options options = TS_NORM_OPTIONS_INIT;
    options.frozen = n->options->frozen_norm;
    const int64_t *shape = &x.channels;
    ts_value weight = parameter(n, name_of("%s.weight", module), 1, shape, !options.frozen);
    ts_value bias = parameter(n, name_of("%s.bias", module), 1, shape, !options.frozen);
    ts_value mean = parameter(n, name_of("%s.running_mean", module), 1, shape, false);
    ts_value variance = parameter(n, name_of("%s.running_var", module), 1, shape, false);
    ts_value y = ts_graph_batch_norm(n->graph, x.value, weight, bias, mean, variance, &options);
    return named(n, y, x.channels, module);
}

static feature relu(const network *n, feature x)
{
    return (feature){ ts_graph_relu(n->graph, x.value), x.channels };
}

static feature halve(const network *n, feature x, int64_t kernel, const char *module)
{
    ts_pool_options options = TS_POOL_OPTIONS_INIT;
    for (int axis = 0; axis < 2; axis++) {
        options.kernel[axis] = kernel;
        options.stride[axis] = 2;
        options.padding_before[axis] = options.padding_after[axis] = kernel / 2;
    }
    return named(n, ts_graph_max_pool(n->graph, x.value, &options), x.channels, module);
}

static feature stem(const network *n)
{
    const ts_tensor *image = &n->options->image;
    feature x = { ts_graph_parameter(n->graph, "image", image, NULL), image->shape[1] };
    x = conv(n, x, (filter){ STEM_CHANNELS, 7, 2, false }, "conv1");
    return halve(n, relu(n, norm(n, x, "bn1")), 3, "maxpool");
}

static feature bottleneck(const network *n, feature x, int64_t width, int64_t stride,
                          const char *block)
{
    const filter filters[] = { { width, 1, 1, false },
                               { width, 3, stride, false },
                               { EXPANSION * width, 1, 1, false } };
    feature y = x;
    for (int i = 0; i < 3; i++) {
        y = conv(n, i ? relu(n, y) : y, filters[i], name_of("%s.conv%d", block, i + 1).text);
        y = norm(n, y, name_of("%s.bn%d", block, i + 1).text);
    }
    if (x.channels != y.channels) {
        const filter shortcut = { y.channels, 1, stride, false };
        x = conv(n, x, shortcut, name_of("%s.downsample.0", block).text);
        x = norm(n, x, name_of("%s.downsample.1", block).text);
    }
    ts_value sum = ts_graph_add(n->graph, y.value, x.value);
    return named(n, ts_graph_relu(n->graph, sum), y.channels, block);
}

static void backbone(const network *n, feature out[LAYERS])
{
    static const int blocks[LAYERS] = { 3, 4, 6, 3 };
    feature x = stem(n);
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int block = 0; block < blocks[layer]; block++)
            x = bottleneck(n, x, STEM_CHANNELS << layer, layer > 0 && block == 0 ? 2 : 1,
                           name_of("layer%d.%d", layer + 1, block).text);
        out[layer] = x;
    }
}

/* Gives P2 to P6. */
static void pyramid(const network *n, const feature layers[LAYERS], feature out[LAYERS + 1])
{
    const ts_resize_options nearest = TS_RESIZE_OPTIONS_INIT;
    const filter inner = { PYRAMID_CHANNELS, 1, 1, true };
    const filter smooth = { PYRAMID_CHANNELS, 3, 1, true };
    ts_value above = TS_VALUE_NONE;
    for (int i = LAYERS - 1; i >= 0; i--) {
        feature x = conv(n, layers[i], inner, name_of("fpn.inner_blocks.%d", i).text);
        if (above != TS_VALUE_NONE)
            x.value = ts_graph_add(n->graph, x.value,
                                   ts_graph_resize(n->graph, above, x.value, &nearest));
        above = x.value;
        x = conv(n, x, smooth, name_of("fpn.layer_blocks.%d", i).text);
        out[i] = named(n, x.value, x.channels, name_of("P%d", i + 2).text);
    }
    out[LAYERS] = halve(n, out[LAYERS - 1], 1, "P6");
}

static ts_value loss(const network *n, const feature levels[LAYERS + 1])
{
    ts_value total = TS_VALUE_NONE;
    for (int i = 0; i <= LAYERS; i++) {
        ts_value squares = ts_graph_multiply(n->graph, levels[i].value, levels[i].value);
        ts_value mean = ts_graph_mean(n->graph, squares, NULL, 0, 0);
        total = i ? ts_graph_add(n->graph, total, mean) : mean;
    }
    return ts_graph_name(n->graph, total, "loss");
}

ts_status cli_resnet_fpn_build(const cli_resnet_fpn *options, ts_graph *graph)
{
    ts_tensor scalar = TS_TENSOR_INIT;
    ts_status status = ts_tensor_describe(NULL, TS_FLOAT32, 0, NULL, TS_CHANNELS_FIRST, &scalar);
    if (status != TS_OK)
        return status;

    const network n = { options, graph };
    feature layers[LAYERS];
    feature levels[LAYERS + 1];
    backbone(&n, layers);
    pyramid(&n, layers, levels);
    return ts_graph_bind(graph, loss(&n, levels), &scalar, options->trained ? &scalar : NULL);
}
