/* tilespill plan conv */
#include <stddef.h>

#include "cli/geometry.h"
#include "cli/plan.h"
#include "cli/values.h"

/* Tensors with shapes and strides but no data. */
typedef struct problem {
    ts_conv_options options;
    ts_tensor input, weight, bias, output;
    bool has_bias, backward;
} problem;

static cli_outcome lay_out(ts_dtype dtype, ts_layout layout, ts_tensor *tensor)
{
    const ts_tensor sized = *tensor;
    return cli_check(ts_tensor_describe(NULL, dtype, sized.rank, sized.shape, layout, tensor));
}

static cli_outcome read_problem(const cli_arguments *arguments, problem *out)
{
    out->input = out->weight = out->bias = out->output = (ts_tensor)TS_TENSOR_INIT;
    out->has_bias = cli_given(arguments, "--bias");
    out->backward = cli_given(arguments, "--backward");
    ts_dtype dtype = TS_FLOAT32;
    CLI_TRY(cli_read_dtype(arguments, "--dtype", &dtype));
    CLI_TRY(cli_read_shape(arguments, "--input", &out->input));
    CLI_TRY(cli_read_shape(arguments, "--weight", &out->weight));
    CLI_TRY(cli_read_shape(arguments, "--bias", &out->bias));
    CLI_TRY(cli_geometry_read(arguments, &out->weight, &out->options));
    CLI_TRY(cli_geometry_batch(&out->weight, &out->input));

    ts_layout layout =
        cli_given(arguments, "--channels-last") ? TS_CHANNELS_LAST : TS_CHANNELS_FIRST;
    CLI_TRY(lay_out(dtype, layout, &out->input));
    CLI_TRY(lay_out(dtype, layout, &out->weight));
    CLI_TRY(lay_out(dtype, TS_CHANNELS_FIRST, &out->bias));
    out->output.rank = out->input.rank;
    CLI_TRY(cli_check(
        ts_conv_output_shape(&out->options, &out->input, &out->weight, out->output.shape)));
    return lay_out(dtype, layout, &out->output);
}

static ts_status plan(ts_context *context, const void *subject)
{
    const problem *p = subject;
    const ts_tensor *bias = p->has_bias ? &p->bias : NULL;
    if (!p->backward)
        return ts_conv_forward(context, &p->options, &p->input, &p->weight, bias, &p->output);
    /* With no data, a tensor's description serves for its gradient too. */
    return ts_conv_backward(context, &p->options, &p->input, &p->weight, &p->output, &p->input,
                            &p->weight, bias);
}

static cli_outcome run(const cli_arguments *arguments)
{
    problem p;
    CLI_TRY(read_problem(arguments, &p));
    return cli_plan_show(arguments, plan, &p);
}

static const cli_option tensor_options[] = {
    { .name = "--input",
      .value = "SHAPE",
      .required = true,
      .help = "[batch, channels, space...]; the batch may be left out" },
    { .name = "--weight",
      .value = "SHAPE",
      .required = true,
      .help = "[out, in / groups, kernel...]" },
    { .name = "--bias", .value = "SHAPE", .help = "[out]; default none" },
    { .name = "--dtype", .value = "TYPE", .help = "float32 (the default), float16 or bfloat16" },
    { .name = "--channels-last", .help = "channels vary fastest in memory; shapes stay as above" },
    { .name = "--backward", .help = "plan the gradients instead of the output" },
    { 0 },
};

static const cli_option_group tensors = { "Tensors", tensor_options };

const cli_command cli_plan_conv_command = {
    .name = "plan conv",
    .summary = "show how a convolution would be tiled, without running it",
    .details = "Shows the tiles, halo overhead, bytes moved and peak memory of a convolution,\n"
               "without running it. Shapes are in PyTorch's axis order.\n",
    .example = "tilespill plan conv --input 128x256x150x25 --weight 768x256x1x1 "
               "--device-memory 256MiB",
    .groups = { &tensors, &cli_geometry_options, &cli_plan_options, &cli_context_options },
    .run = run,
};
