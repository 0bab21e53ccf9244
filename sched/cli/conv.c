/* tilespill conv */
#include <stdio.h>
#include <string.h>

#include <tilespill/npy.h>

#include "cli/axes.h"
#include "cli/context.h"
#include "cli/geometry.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/ranks.h"
#include "cli/signals.h"
#include "cli/values.h"

typedef struct array {
    const char *path; /* NULL for a bias that was not given */
    ts_npy *file;
    ts_tensor tensor;
} array;

typedef struct job {
    const cli_arguments *arguments;
    array input, weight, bias, output;
    bool unbatched;
    ts_dtype dtype;
    ts_conv_options options;
    ts_context *context;
    cli_progress progress;
} job;

static cli_outcome check_paths(const job *j)
{
    if (!strcmp(j->output.path, "-"))
        return cli_misuse("--output is \"-\", but the output is mapped, so it cannot be a stream; "
                          "give a file's path");
    const char *trace = cli_value(j->arguments, "--trace");
    const char *const arrays[] = { j->input.path, j->weight.path, j->bias.path, j->output.path };
    for (size_t i = 0; trace && i < sizeof arrays / sizeof *arrays; i++)
        if (arrays[i] && cli_same_file(trace, arrays[i]))
            return cli_misuse("--trace is \"%s\", which is also one of the arrays; give the trace "
                              "a file of its own, such as trace.json",
                              trace);
    return CLI_OK;
}

static cli_outcome open_array(array *a)
{
    return a->path ? cli_check(ts_npy_open(a->path, &a->tensor, &a->file)) : CLI_OK;
}

static cli_outcome choose_dtype(job *j)
{
    bool halves = j->input.tensor.dtype == TS_FLOAT16 && j->weight.tensor.dtype == TS_FLOAT16;
    j->dtype = halves ? TS_FLOAT16 : TS_FLOAT32;
    CLI_TRY(cli_read_dtype(j->arguments, "--dtype", &j->dtype));
    if (j->dtype == TS_BFLOAT16)
        return cli_misuse("--dtype is bfloat16, which .npy has no type for; give float32 or "
                          "float16");
    return CLI_OK;
}

static bool weight_takes(const job *j, int64_t channels)
{
    const int64_t *weight = j->weight.tensor.shape;
    if (j->options.transposed)
        return channels == weight[0];
    return channels % j->options.groups == 0 && channels / j->options.groups == weight[1];
}

/* Image libraries save channels last. The order is never guessed, since a shape may fit both. */
static cli_outcome arrange_input(job *j)
{
    ts_tensor *input = &j->input.tensor;
    const cli_label saved = cli_shape_label(input);
    const cli_label weight = cli_shape_label(&j->weight.tensor);
    j->unbatched = input->rank < j->weight.tensor.rank;
    CLI_TRY(cli_geometry_batch(&j->weight.tensor, input));

    bool fits_first = weight_takes(j, input->shape[1]);
    bool fits_last = weight_takes(j, input->shape[input->rank - 1]);
    bool told_last = cli_given(j->arguments, "--channels-last");
    if (!told_last && fits_last && !fits_first)
        return cli_fail(TS_ERR_ARGUMENT,
                        "\"%s\" is %s, which fits the weight %s only with its channels last, like "
                        "an image saved height x width x channels; add --channels-last",
                        j->input.path, saved.text, weight.text);
    if (told_last && fits_first && !fits_last)
        return cli_fail(TS_ERR_ARGUMENT,
                        "\"%s\" is %s, which fits the weight %s only with its channels first; "
                        "leave out --channels-last",
                        j->input.path, saved.text, weight.text);
    if (told_last)
        cli_move_channels_first(input);
    return CLI_OK;
}

static cli_outcome open_context(job *j)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.trace_path = cli_value(j->arguments, "--trace");
    options.progress = cli_progress_update;
    options.user = &j->progress;
    return cli_context_open(j->arguments, options, &j->context);
}

static cli_outcome interrupted(const job *j)
{
    return cli_fail(TS_ERR_CANCELLED, "interrupted; \"%s\" was not written", j->output.path);
}

static cli_outcome check_step(const job *j, ts_status status)
{
    return cli_signals_have_stopped(status) ? interrupted(j) : cli_check(status);
}

static cli_outcome choose_parts(job *j, int64_t *shape, ts_part *out_part)
{
    ts_tensor *input = &j->input.tensor;
    ts_tensor output = TS_TENSOR_INIT;
    CLI_TRY(cli_check(ts_conv_output_shape(&j->options, input, &j->weight.tensor, shape)));
    CLI_TRY(cli_check(ts_tensor_describe_part(j->context, NULL, j->dtype, input->rank, shape,
                                              TS_CHANNELS_FIRST, &output)));
    *out_part = output.part;
    out_part->axis -= j->unbatched;
    return cli_ranks_keep_part(j->context, input);
}

static cli_outcome create_output(job *j)
{
    int64_t shape[TS_MAX_RANK];
    ts_part part;
    CLI_TRY(cli_ranks_agree(j->context, choose_parts(j, shape, &part)));
    ts_status status = ts_npy_create_part(j->context, j->output.path, j->dtype,
                                          j->input.tensor.rank - j->unbatched, shape + j->unbatched,
                                          &part, &j->output.tensor, &j->output.file);
    cli_signals_guard(j->output.file);
    return check_step(j, status);
}

static cli_outcome convolve(job *j)
{
    ts_tensor output = j->output.tensor;
    if (j->unbatched)
        cli_add_batch_axis(&output);

    j->progress = cli_progress_start(cli_given(j->arguments, "--quiet") || !cli_ranks_is_first());
    ts_status status = ts_conv_forward(j->context, &j->options, &j->input.tensor, &j->weight.tensor,
                                       j->bias.path ? &j->bias.tensor : NULL, &output);
    if (status == TS_OK)
        status = ts_context_agree(j->context, cli_signals_ask_to_stop() ? TS_ERR_CANCELLED : TS_OK,
                                  NULL);
    /* Flushing a large output takes a while, so the full bar stays up for it. */
    if (status == TS_OK)
        status = ts_npy_commit_part(j->context, j->output.file);
    cli_progress_erase(&j->progress);
    return check_step(j, status);
}

static cli_outcome print_result(const job *j)
{
    if (cli_given(j->arguments, "--json"))
        return cli_context_print(j->arguments, j->context, ts_report_format);
    if (cli_given(j->arguments, "--quiet"))
        return CLI_OK;
    CLI_TRY(cli_context_print(j->arguments, j->context, ts_report_format));
    printf("wrote %s: %s %s\n", j->output.path, cli_shape_label(&j->output.tensor).text,
           j->dtype == TS_FLOAT16 ? "float16" : "float32");
    return CLI_OK;
}

static cli_outcome perform(job *j)
{
    CLI_TRY(check_paths(j));
    CLI_TRY(open_array(&j->input));
    CLI_TRY(open_array(&j->weight));
    CLI_TRY(open_array(&j->bias));
    CLI_TRY(choose_dtype(j));
    CLI_TRY(cli_geometry_read(j->arguments, &j->weight.tensor, &j->options));
    CLI_TRY(arrange_input(j));
    CLI_TRY(open_context(j));
    cli_signals_catch(cli_given(j->arguments, "--json"));
    CLI_TRY(create_output(j));
    CLI_TRY(convolve(j));
    return cli_ranks_is_first() ? print_result(j) : CLI_OK;
}

static cli_outcome run(const cli_arguments *arguments)
{
    job j = {
        .arguments = arguments,
        .input = { arguments->operands[0], NULL, TS_TENSOR_INIT },
        .weight = { arguments->operands[1], NULL, TS_TENSOR_INIT },
        .bias = { cli_value(arguments, "--bias"), NULL, TS_TENSOR_INIT },
        .output = { cli_value(arguments, "--output"), NULL, TS_TENSOR_INIT },
    };
    cli_outcome outcome = perform(&j);
    cli_signals_guard(NULL);
    ts_npy_close(j.output.file);
    ts_context_destroy(j.context);
    ts_npy_close(j.bias.file);
    ts_npy_close(j.weight.file);
    ts_npy_close(j.input.file);
    return outcome;
}

static const cli_option file_options[] = {
    { .name = "--output",
      .letter = 'o',
      .value = "Y.npy",
      .required = true,
      .help = "appears whole or not at all" },
    { .name = "--bias", .value = "B.npy", .help = "[out]; default none" },
    { .name = "--dtype",
      .value = "TYPE",
      .help = "the output's: float32, or float16 if X and W both are" },
    { .name = "--channels-last", .help = "X is [batch, space..., channels], as images are saved" },
    { .name = "--trace", .value = "FILE", .help = "write a timeline that Perfetto opens" },
    { .name = "--quiet", .letter = 'q', .help = "print no progress bar and no report" },
    { 0 },
};

static const cli_option_group files = { "Files and output", file_options };

const cli_command cli_conv_command = {
    .name = "conv",
    .operands = { "X.npy", "W.npy" },
    .summary = "convolve .npy files, which may be larger than memory",
    .details = "Convolves the input X with the weight W, in one to three dimensions. X and Y are\n"
               "[batch, channels, space...], where the batch may be left out, and W is\n"
               "[out, in / groups, kernel...]. The files are mapped, so they may be larger than\n"
               "memory, and X and W may hold any integer or float type. Under mpirun or srun,\n"
               "each rank reads and writes its own part of X and Y.\n",
    .example = "tilespill conv X.npy W.npy -o Y.npy --stride 2 --padding 3 --device-memory 64MiB",
    .groups = { &files, &cli_geometry_options, &cli_context_options },
    .is_shared = true,
    .run = run,
};
