/* The library's context, from the options that every command shares. */
#ifndef TS_CLI_CONTEXT_H
#define TS_CLI_CONTEXT_H

#include <tilespill/report.h>

#include "cli/arguments.h"

extern const cli_option_group cli_context_options;

/* Completes `options` from the command line and opens the context. */
cli_outcome cli_context_open(const cli_arguments *arguments, ts_context_options options,
                             ts_context **out);

/* Prints what ts_report_format or ts_devices_format gives, as text or for --json. */
cli_outcome cli_context_print(const cli_arguments *arguments, ts_context *context,
                              ts_status (*format)(ts_context *, ts_format, const char **));

#endif
