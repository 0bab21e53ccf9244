#include "cli/geometry.h"

#include <inttypes.h>
#include <strings.h>

#include "cli/axes.h"
#include "cli/values.h"

static const cli_option geometry_options[] = {
    { .name = "--stride", .value = "N", .help = "default 1" },
    { .name = "--dilation", .value = "N", .help = "default 1" },
    { .name = "--padding",
      .value = "N",
      .help = "default 0; also before:after (0:1,2:3), same or valid" },
    { .name = "--groups", .value = "N", .help = "default 1; one value only" },
    { .name = "--transposed", .help = "the weight is then [in, out / groups, kernel...]" },
    { .name = "--output-padding", .value = "N", .help = "default 0; needs --transposed" },
    { 0 },
};

const cli_option_group cli_geometry_options = {
    "Convolution (one value, or one for each axis: 2 or 2,1 or 2x1)", geometry_options
};

/* Like PyTorch, puts the odd one of an even kernel at the end. */
static cli_outcome pad_to_same_size(const ts_tensor *weight, ts_conv_options *out)
{
    for (int axis = 0; axis < weight->rank - 2; axis++) {
        if (out->transposed || out->stride[axis] != 1)
            return cli_misuse("--padding same is for a stride of 1 without --transposed; give the "
                              "padding in numbers");
        int64_t size = weight->shape[2 + axis];
        int64_t total;
        if (__builtin_mul_overflow(size > 0 ? size - 1 : 0, out->dilation[axis], &total))
            return cli_misuse("--padding same overflows with a dilation of %" PRId64
                              "; give a smaller one",
                              out->dilation[axis]);
        out->padding_before[axis] = total / 2;
        out->padding_after[axis] = total - total / 2;
    }
    return CLI_OK;
}

static cli_outcome read_padding(const cli_arguments *arguments, const ts_tensor *weight,
                                ts_conv_options *out)
{
    const char *text = cli_value(arguments, "--padding");
    if (!text || !strcasecmp(text, "valid"))
        return CLI_OK;
    if (!strcasecmp(text, "same"))
        return pad_to_same_size(weight, out);
    return cli_read_per_side(arguments, "--padding", weight->rank - 2, out->padding_before,
                             out->padding_after);
}

cli_outcome cli_geometry_read(const cli_arguments *arguments, const ts_tensor *weight,
                              ts_conv_options *out)
{
    *out = (ts_conv_options){ .struct_size = sizeof *out,
                              .stride = { 1, 1, 1 },
                              .dilation = { 1, 1, 1 },
                              .groups = 1,
                              .transposed = cli_given(arguments, "--transposed") };
    int axes = weight->rank - 2;
    if (axes < 1 || axes > TS_MAX_SPATIAL_AXES)
        return cli_fail(TS_ERR_ARGUMENT,
                        "the weight is %s, but needs 3 to 5 axes: output channels, input channels "
                        "and the kernel's; one 3x3 filter for one channel is 1x1x3x3",
                        cli_shape_label(weight).text);

    CLI_TRY(cli_read_count(arguments, "--groups", INT32_MAX, &out->groups));
    CLI_TRY(cli_read_per_axis(arguments, "--stride", axes, 1, out->stride));
    CLI_TRY(cli_read_per_axis(arguments, "--dilation", axes, 1, out->dilation));
    CLI_TRY(cli_read_per_axis(arguments, "--output-padding", axes, 0, out->output_padding));
    for (int axis = 0; axis < axes; axis++)
        if (out->output_padding[axis] && !out->transposed)
            return cli_misuse("--output-padding is for a transposed convolution; add "
                              "--transposed, or use --padding");
    return read_padding(arguments, weight, out);
}

cli_outcome cli_geometry_batch(const ts_tensor *weight, ts_tensor *input)
{
    if (input->rank == weight->rank - 1)
        cli_add_batch_axis(input);
    if (input->rank == weight->rank)
        return CLI_OK;
    return cli_fail(TS_ERR_ARGUMENT,
                    "the input is %s and the weight is %s, but the input needs the weight's %d "
                    "axes (batch, channels, space), or %d without the batch; %s",
                    cli_shape_label(input).text, cli_shape_label(weight).text, weight->rank,
                    weight->rank - 1,
                    input->rank == weight->rank - 2
                        ? "give a single channel an axis of its own, as x[None] does"
                        : "reshape one of them");
}
