/* The passes of a convolution on one tile, as products of a device's backend. */
#include "ops/conv/kernels.h"

#include "ops/conv/conv.h"

static const ts_conv_backend *const backends[TS_DEVICE_KINDS] = TS_BY_DEVICE(ts_conv_, _backend);

ts_conv_work ts_conv_work_of(const ts_tile *tile)
{
    return (ts_conv_work){ ts_conv_problem_of(tile), ts_conv_parameters(tile->node)->transposed };
}

/* The product that gives the output, or with `backward` the input's gradient. */
static ts_conv_product data_product(const ts_conv_work *work, bool backward)
{
    return work->transposed == backward ? TS_CONV_MAP : TS_CONV_IMAGE;
}

unsigned ts_conv_backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node;
    return (gradients & TS_INPUT(TS_CONV_INPUT) ? TS_INPUT(TS_CONV_WEIGHT) : 0) |
           (gradients & TS_INPUT(TS_CONV_WEIGHT) ? TS_INPUT(TS_CONV_INPUT) : 0);
}

/* Kernels fill their vector lanes with channels and their registers with a stretch of a row, and
 * repack the filter and the input for each tile. The terms added here stand for those four losses.
 */
double ts_conv_work_flops(const ts_tile *tile, const ts_conv_work *work)
{
    enum {
        LANES = 16,
        ROW_START = 2,
        FILTER_PASS = 96,
        INPUT_PASS = 16
    };
    const ts_conv_problem *p = &work->problem;
    int64_t cut = work->transposed ? p->image_channels : p->map_channels;
    int64_t lanes = cut == 1 ? p->groups : cut;
    double idle = (double)(ts_round_up(lanes, LANES) + INPUT_PASS) / (double)ts_max(lanes, 1);

    ts_shape filter = ts_conv_filter_shape(p);
    double places =
        (double)(p->batch * p->map[0] * p->map[1] * (p->map[2] + ROW_START) + FILTER_PASS);
    unsigned products = tile->gradients & ~TS_INPUT(TS_CONV_BIAS);
    int passes = tile->gradients ? __builtin_popcount(products) : 1;
    return 2 * places * (double)ts_shape_volume(&filter) * idle * passes;
}

static bool sees_no_input(const ts_tile *tile)
{
    return ts_box_volume(&tile->inputs[TS_CONV_INPUT]) == 0;
}

static int64_t output_rows(const ts_tile *tile)
{
    return ts_box_volume(&tile->output) / ts_span_size(tile->output.span[1]);
}

ts_status ts_conv_work_workspace(ts_device *device, const ts_tile *tile, const ts_conv_work *work,
                                 int64_t *bytes)
{
    const ts_conv_backend *backend = backends[device->kind];
    int64_t data = 0;
    int64_t filter = 0;
    int64_t bias = 0;
    if (!sees_no_input(tile)) {
        if (!tile->gradients || tile->gradients & TS_INPUT(TS_CONV_INPUT))
            TS_TRY(backend->workspace(device, &work->problem,
                                      data_product(work, tile->gradients != 0), &data));
        if (tile->gradients & TS_INPUT(TS_CONV_WEIGHT))
            TS_TRY(backend->workspace(device, &work->problem, TS_CONV_FILTER, &filter));
    }
    if (tile->gradients & TS_INPUT(TS_CONV_BIAS))
        bias = backend->sum_rows_workspace(device, output_rows(tile),
                                           ts_span_size(tile->output.span[1]));
    *bytes = ts_max(ts_max(data, filter), bias);
    return TS_OK;
}

/* `input` and `output` are on those sides of the node, whether values or gradients. */
static ts_status multiply(ts_stream *stream, const ts_tile_call *call, const ts_conv_work *work,
                          ts_conv_product product, void *input, void *output, void *filter)
{
    ts_conv_memory memory = {
        .image = work->transposed ? output : input,
        .map = work->transposed ? input : output,
        .filter = filter,
        .bias = call->tile.gradients ? NULL : call->inputs[TS_CONV_BIAS],
        .workspace = call->workspace,
        .workspace_bytes = call->workspace_bytes,
    };
    return backends[stream->device->kind]->multiply(stream, &work->problem, product, &memory);
}

static ts_status forward(ts_stream *stream, const ts_tile_call *call, const ts_conv_work *work)
{
    const ts_tile *tile = &call->tile;
    if (!sees_no_input(tile))
        return multiply(stream, call, work, data_product(work, false), call->inputs[TS_CONV_INPUT],
                        call->output, call->inputs[TS_CONV_WEIGHT]);

    ts_copy fill = { .mode = call->inputs[TS_CONV_BIAS] ? TS_COPY_SET : TS_COPY_ZERO,
                     .to = ts_tile_view(call->output, tile->dtype, &tile->output) };
    fill.from = (ts_view){ .data = call->inputs[TS_CONV_BIAS],
                           .dtype = tile->dtype,
                           .shape = fill.to.shape,
                           .strides = { [1] = 1 } };
    return stream->device->ops->copy(stream, &fill);
}

static ts_status weight_gradient(ts_stream *stream, const ts_tile_call *call,
                                 const ts_conv_work *work)
{
    void *gradient = call->input_gradients[TS_CONV_WEIGHT];
    if (!sees_no_input(&call->tile))
        return multiply(stream, call, work, TS_CONV_FILTER, call->inputs[TS_CONV_INPUT],
                        call->output_gradient, gradient);
    ts_copy zero = { .mode = TS_COPY_ZERO,
                     .to = ts_tile_view(gradient, TS_FLOAT32, &call->tile.inputs[TS_CONV_WEIGHT]) };
    return stream->device->ops->copy(stream, &zero);
}

ts_status ts_conv_work_run(ts_stream *stream, const ts_tile_call *call, const ts_conv_work *work)
{
    const ts_tile *tile = &call->tile;
    if (!tile->gradients)
        return forward(stream, call, work);

    if (call->input_gradients[TS_CONV_INPUT])
        TS_TRY(multiply(stream, call, work, data_product(work, true),
                        call->input_gradients[TS_CONV_INPUT], call->output_gradient,
                        call->inputs[TS_CONV_WEIGHT]));
    if (call->input_gradients[TS_CONV_WEIGHT])
        TS_TRY(weight_gradient(stream, call, work));
    if (call->input_gradients[TS_CONV_BIAS])
        TS_TRY(backends[stream->device->kind]->sum_rows(
            stream, tile->dtype, call->output_gradient, output_rows(tile),
            ts_span_size(tile->output.span[1]), call->input_gradients[TS_CONV_BIAS],
            call->workspace));
    return TS_OK;
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    ts_conv_work work = ts_conv_work_of(tile);
    return ts_conv_work_workspace(device, tile, &work, bytes);
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_conv_work work = ts_conv_work_of(&call->tile);
    return ts_conv_work_run(stream, call, &work);
}

const ts_kernels ts_conv_kernels = { .workspace = workspace, .run = run };
