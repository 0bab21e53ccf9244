#include "ops/conv/cuda_graph.h"

/* cuDNN names the same six attributes differently for each product. */
static const struct product_names {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t alpha, beta, window, image, map, filter;
} product_names[] = {
    [TS_CONV_MAP] = {
        CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
    },
    [TS_CONV_IMAGE] = {
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
    },
    [TS_CONV_FILTER] = {
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
    },
};

/* The first axis that cuDNN is told of. It has more engines for two axes than for three. */
static int first_axis(const ts_conv_problem *p)
{
    bool flat = p->image[0] == 1 && p->map[0] == 1 && p->kernel[0] == 1 && p->pad_before[0] == 0;
    return flat ? 1 : 0;
}

/* cuDNN infers the groups from the channels of the image and of the filter. */
static cudnnBackendDescriptor_t describe_operand(ts_dnn_graph *graph, const ts_conv_problem *p,
                                                 int64_t id, ts_shape shape)
{
    if (first_axis(p) == 1)
        shape = (ts_shape){ 4, { shape.size[0], shape.size[1], shape.size[3], shape.size[4] } };
    ts_view view = ts_view_dense(NULL, (ts_dtype)p->dtype, &shape, TS_CHANNELS_LAST);
    return ts_dnn_tensor(graph, id, &view);
}

static cudnnBackendDescriptor_t describe_window(ts_dnn_graph *graph, const ts_conv_problem *p)
{
    int first = first_axis(p);
    int64_t axes = TS_MAX_SPATIAL_AXES - first;
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const ts_dnn_attribute attributes[] = {
        { CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums },
        { CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode },
        { CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes },
        { CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, p->pad_before + first },
        { CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, p->pad_after + first },
        { CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, p->dilation + first },
        { CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, p->stride + first },
    };
    return ts_dnn_keep(graph, ts_dnn_make(graph, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes,
                                          TS_COUNT(attributes)));
}

cudnnBackendDescriptor_t ts_conv_cuda_describe(ts_dnn_graph *graph, const ts_conv_problem *problem,
                                               ts_conv_product product)
{
    cudnnBackendDescriptor_t window = describe_window(graph, problem);
    cudnnBackendDescriptor_t image =
        describe_operand(graph, problem, TS_CONV_IMAGE_ID, ts_conv_image_shape(problem));
    cudnnBackendDescriptor_t map =
        describe_operand(graph, problem, TS_CONV_MAP_ID, ts_conv_map_shape(problem));
    cudnnBackendDescriptor_t filter =
        describe_operand(graph, problem, TS_CONV_FILTER_ID, ts_conv_filter_shape(problem));

    const struct product_names *names = &product_names[product];
    float one = 1;
    float zero = 0;
    const ts_dnn_attribute attributes[] = {
        { names->alpha, CUDNN_TYPE_FLOAT, 1, &one },
        { names->beta, CUDNN_TYPE_FLOAT, 1, &zero },
        { names->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &window },
        { names->image, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &image },
        { names->map, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &map },
        { names->filter, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &filter },
    };
    return ts_dnn_keep(graph,
                       ts_dnn_make(graph, names->operation, attributes, TS_COUNT(attributes)));
}
