#include "cli/context.h"

#include <stdio.h>

#include "cli/ranks.h"
#include "cli/values.h"

static const cli_option context_options[] = {
    { .name = "--devices",
      .value = "LIST",
      .help = "auto, cuda, cuda:0,cuda:2, cpu[-staged][:N] or sim:h100x8" },
    { .name = "--device-memory",
      .value = "SIZE",
      .help = "each device's budget: 2GiB, 2G, \"1.5 gb\", 80%" },
    { .name = "--host-memory",
      .value = "SIZE",
      .help = "the budget for staging, tensors, sums and plans" },
    { .name = "--threads", .value = "N", .help = "CPU threads, over all devices" },
    { .name = "--tf32", .help = "let a GPU round float32 factors to TF32" },
    { .name = "--timeout",
      .value = "SECONDS",
      .help = "the longest wait for a device or a rank; 600" },
    { 0 },
};

const cli_option_group cli_context_options = {
    "Devices (or TILESPILL_DEVICES, _DEVICE_MEMORY, _HOST_MEMORY and _THREADS)", context_options
};

cli_outcome cli_context_open(const cli_arguments *arguments, ts_context_options options,
                             ts_context **out)
{
    int64_t threads = 0;
    CLI_TRY(cli_read_count(arguments, "--threads", INT32_MAX, &threads));
    CLI_TRY(cli_read_budget(arguments, "--device-memory", &options.device_budget));
    CLI_TRY(cli_read_budget(arguments, "--host-memory", &options.host_budget));
    options.threads = (int32_t)threads;
    options.devices = cli_value(arguments, "--devices");
    options.allow_tf32 = cli_given(arguments, "--tf32");
    options.timeout_s = (double)cli_timeout_s();
    options.ranks = cli_ranks();
    CLI_TRY(cli_ranks_check_in(CLI_OK));

    ts_status status = ts_context_create(&options, out);
    /* All that it can refuse was typed by the user, here or in a variable. */
    return status == TS_ERR_ARGUMENT ? cli_misuse("%s", ts_error_message()) : cli_check(status);
}

cli_outcome cli_context_print(const cli_arguments *arguments, ts_context *context,
                              ts_status (*format)(ts_context *, ts_format, const char **))
{
    bool json = cli_given(arguments, "--json");
    const char *text = "";
    CLI_TRY(cli_check(format(context, json ? TS_FORMAT_JSON : TS_FORMAT_TEXT, &text)));
    printf("%s%s", text, json ? "\n" : "");
    return CLI_OK;
}
