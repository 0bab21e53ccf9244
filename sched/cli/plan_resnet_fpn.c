/* tilespill plan resnet50-fpn */
#include <stddef.h>
#include <strings.h>

#include "cli/axes.h"
#include "cli/plan.h"
#include "cli/resnet_fpn.h"
#include "cli/values.h"

typedef struct problem {
    cli_resnet_fpn network;
    ts_pass_options pass;
} problem;

static cli_outcome read_image(const cli_arguments *arguments, ts_tensor *out)
{
    ts_tensor sized = TS_TENSOR_INIT;
    CLI_TRY(cli_read_shape(arguments, "--input", &sized));
    if (sized.rank == 3)
        cli_add_batch_axis(&sized);
    if (sized.rank != 4)
        return cli_misuse("--input is %s; give batch x channels x height x width, such as "
                          "1x3x2048x2048",
                          cli_shape_label(&sized).text);
    *out = (ts_tensor)TS_TENSOR_INIT;
    return cli_check(ts_tensor_describe(NULL, TS_FLOAT32, 4, sized.shape, TS_CHANNELS_FIRST, out));
}

static cli_outcome read_norm(const cli_arguments *arguments, bool *frozen)
{
    const char *text = cli_value(arguments, "--norm");
    *frozen = !text || !strcasecmp(text, "frozen");
    if (!*frozen && strcasecmp(text, "batch") != 0)
        return cli_misuse("--norm is \"%s\"; give frozen or batch", text);
    return CLI_OK;
}

static ts_status plan(ts_context *context, const void *subject)
{
    const problem *p = subject;
    ts_graph *graph = NULL;
    ts_status status = ts_graph_create(&graph);
    if (status == TS_OK)
        status = cli_resnet_fpn_build(&p->network, graph);
    if (status == TS_OK)
        status = ts_graph_plan(context, graph, &p->pass);
    ts_graph_destroy(graph);
    return status;
}

static cli_outcome run(const cli_arguments *arguments)
{
    problem p = { .pass = TS_PASS_OPTIONS_INIT };
    ts_dtype precision = TS_FLOAT32;
    CLI_TRY(read_image(arguments, &p.network.image));
    CLI_TRY(read_norm(arguments, &p.network.frozen_norm));
    CLI_TRY(cli_read_dtype(arguments, "--precision", &precision));
    p.network.trained = !cli_given(arguments, "--inference");
    p.pass.training = p.network.trained;
    p.pass.precision = precision;
    return cli_plan_show(arguments, plan, &p);
}

static const cli_option network_options[] = {
    { .name = "--input",
      .value = "SHAPE",
      .required = true,
      .help = "[batch, channels, height, width]; the batch may be left out" },
    { .name = "--norm",
      .value = "KIND",
      .help = "frozen (the default), or batch: trained, on batch statistics" },
    { .name = "--inference", .help = "plan the forward pass alone, saving nothing" },
    { .name = "--precision",
      .value = "TYPE",
      .help = "of tiles and saved tensors: float32, bfloat16 or float16" },
    { 0 },
};

static const cli_option_group network = { "Network", network_options };

const cli_command cli_plan_resnet_fpn_command = {
    .name = "plan resnet50-fpn",
    .summary = "show how ResNet-50 + FPN would be trained in a budget",
    .details =
        "Plans a training step of torchvision's ResNet-50 with a feature pyramid (P2 to P6)\n"
        "without running it. Shows each stage's tiles, which outputs are kept, spilled or\n"
        "recomputed, the bytes moved, the peak memory and a predicted time.\n",
    .example = "tilespill plan resnet50-fpn --input 1x3x2048x2048 --device-memory 256MiB "
               "--svg plan.svg",
    .groups = { &network, &cli_plan_options, &cli_context_options },
    .run = run,
};
