/* A program outside the tree, built against an installation both as C and as C++. */
#include <stdio.h>

#include <tilespill/tilespill.h>

static ts_status describe_row(float *data, int64_t length, ts_tensor *out)
{
    const int64_t shape[3] = { 1, 1, length };
    return ts_tensor_describe(data, TS_FLOAT32, 3, shape, TS_CHANNELS_FIRST, out);
}

static ts_status convolve(ts_context *context, float *result)
{
    float signal[4] = { 1, 2, 3, 4 };
    float taps[2] = { 1, 10 };
    ts_tensor input = TS_TENSOR_INIT;
    ts_tensor weight = TS_TENSOR_INIT;
    ts_tensor output = TS_TENSOR_INIT;
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    options.stride[0] = 2;

    ts_status status = describe_row(signal, 4, &input);
    if (status == TS_OK)
        status = describe_row(taps, 2, &weight);
    if (status == TS_OK)
        status = describe_row(result, 2, &output);
    if (status == TS_OK)
        status = ts_conv_forward(context, &options, &input, &weight, NULL, &output);
    return status;
}

int main(void)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = "cpu";
    ts_context *context = NULL;
    ts_report report = TS_REPORT_INIT;
    float result[2] = { 0, 0 };

    ts_status status = ts_context_create(&options, &context);
    if (status == TS_OK)
        status = convolve(context, result);
    if (status == TS_OK)
        status = ts_report_get(context, &report);
    if (status == TS_OK)
        printf("%s %g %g\n", ts_version(), result[0], result[1]);
    else
        fprintf(stderr, "%s\n", ts_error_message());
    ts_context_destroy(context);
    return status != TS_OK;
}
