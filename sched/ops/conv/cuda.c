/* The convolution's products on a GPU: each goes to the first method that takes it. */
#include "core/integer.h"
#include "core/text.h"
#include "device/cuda/reduce.h"
#include "ops/conv/cuda_method.h"

/* The last takes everything. */
static const ts_conv_cuda_method *const methods[] = {
    &ts_conv_cuda_depthwise,
    &ts_conv_cuda_gemm,
    &ts_conv_cuda_cudnn,
};

static const ts_conv_cuda_method *
method_for(const ts_device *device, const ts_conv_problem *problem, ts_conv_product product)
{
    int at = 0;
    while (at + 1 < TS_COUNT(methods) && !methods[at]->takes(device, problem, product))
        at++;
    return methods[at];
}

static ts_status multiply_workspace(ts_device *device, const ts_conv_problem *problem,
                                    ts_conv_product product, int64_t *bytes)
{
    return method_for(device, problem, product)->workspace(device, problem, product, bytes);
}

static ts_status multiply(ts_stream *stream, const ts_conv_problem *problem,
                          ts_conv_product product, const ts_conv_memory *memory)
{
    const ts_conv_cuda_method *method = method_for(stream->device, problem, product);
    int64_t bytes;
    TS_TRY(method->workspace(stream->device, problem, product, &bytes));
    if (memory->workspace_bytes < bytes)
        return ts_fail(TS_ERR_INTERNAL, "%s: a convolution needs %s of workspace, but was given %s",
                       stream->device->name, ts_bytes_label(bytes).text,
                       ts_bytes_label(memory->workspace_bytes).text);
    return method->multiply(stream, problem, product, memory);
}

static int64_t sum_rows_workspace(const ts_device *device, int64_t rows, int64_t channels)
{
    (void)device;
    return ts_gpu_sum_rows_workspace(rows, channels);
}

const ts_conv_backend ts_conv_cuda_backend = {
    .workspace = multiply_workspace,
    .multiply = multiply,
    .sum_rows_workspace = sum_rows_workspace,
    .sum_rows = ts_gpu_sum_rows,
};
