/* The tilespill command. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/signals.h"

/* Read apart from the other options, so that an error in those comes out as JSON too. */
static bool asks_for_json(int argc, char **argv)
{
    for (int at = 1; at < argc && strcmp(argv[at], "--") != 0; at++)
        if (!strcmp(argv[at], "--json"))
            return true;
    return false;
}

static cli_outcome dispatch(int argc, char **argv, bool json)
{
    cli_arguments arguments;
    CLI_TRY(cli_arguments_read(argc, argv, &arguments));
    if (argc == 1 || cli_given(&arguments, "--help")) {
        cli_print_help(arguments.command);
        return argc == 1 ? cli_arguments_check(&arguments) : CLI_OK;
    }
    if (cli_given(&arguments, "--version")) {
        printf(json ? "{\"version\": \"%s\"}\n" : "tilespill %s\n", ts_version());
        return CLI_OK;
    }
    CLI_TRY(cli_arguments_check(&arguments));
    return arguments.command->run(&arguments);
}

int main(int argc, char **argv)
{
    bool json = asks_for_json(argc, argv);
    cli_outcome outcome = dispatch(argc, argv, json);
    if ((fflush(stdout) != 0 || ferror(stdout)) && outcome == CLI_OK)
        outcome =
            cli_fail(TS_ERR_FILE, "cannot write to stdout: %s; send it elsewhere", strerror(errno));
    if (outcome != CLI_OK) {
        cli_print_failure(outcome, json);
        fflush(stdout);
    }
    cli_signals_deliver();
    return (int)outcome;
}
