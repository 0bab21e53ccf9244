/* --help, made from the commands' definitions. */
#ifndef TS_CLI_HELP_H
#define TS_CLI_HELP_H

#include "cli/command.h"

/* With NULL, lists the commands. */
void cli_print_help(const cli_command *command);

#endif
