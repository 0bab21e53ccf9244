/* The command line, sorted into a command, its operands and its options. */
#ifndef TS_CLI_ARGUMENTS_H
#define TS_CLI_ARGUMENTS_H

#include "cli/command.h"

#define CLI_MAX_WORDS (CLI_MAX_OPERANDS + 4)
#define CLI_MAX_SETTINGS 128 /* more than there are option names in all commands together */

typedef struct cli_setting {
    const char *name, *value;
} cli_setting;

struct cli_arguments {
    const char *words[CLI_MAX_WORDS]; /* everything that is not an option */
    int word_count;
    cli_setting settings[CLI_MAX_SETTINGS]; /* one for each name; the last one given wins */
    int setting_count;
    const cli_command *command;  /* NULL if the words name none */
    const char *const *operands; /* the words after the command's name */
};

/* Options go anywhere, as "--name value", "--name=value", "-n value" or "-nvalue", until "--". */
cli_outcome cli_arguments_read(int argc, char **argv, cli_arguments *out);

/* Checks that there is a command, with its operands, its required options and no foreign ones. */
cli_outcome cli_arguments_check(const cli_arguments *arguments);

/* The option's value, "" for a switch, or NULL if it was not given. */
const char *cli_value(const cli_arguments *arguments, const char *name);
bool cli_given(const cli_arguments *arguments, const char *name);

#endif
