/* tilespill devices */
#include <stddef.h>

#include "cli/context.h"

static cli_outcome run(const cli_arguments *arguments)
{
    ts_context *context = NULL;
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.plan_only = 1;
    CLI_TRY(cli_context_open(arguments, options, &context));
    cli_outcome outcome = cli_context_print(arguments, context, ts_devices_format);
    ts_context_destroy(context);
    return outcome;
}

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "list the devices and their budgets, and draw the machine",
    .details = "Lists the devices that a run with these options would use, and why, with their\n"
               "free memory and their budgets. Then draws the machine: its packages, NUMA nodes\n"
               "and GPUs, and the CPUs that each device gets.\n",
    .example = "tilespill devices --device-memory 80%",
    .groups = { &cli_context_options },
    .run = run,
};
