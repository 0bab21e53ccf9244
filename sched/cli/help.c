#include "cli/help.h"

#include <stdio.h>

enum {
    HELP_COLUMN = 26
};

static void print_option(const cli_option *option)
{
    int width = printf("  ");
    if (option->letter)
        width += printf("-%c, ", option->letter);
    width += printf("%s %s", option->name, option->value ? option->value : "");
    printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", option->help);
}

static void print_group(const cli_option_group *group)
{
    printf("\n%s:\n", group->title);
    for (const cli_option *option = group->options; option->name; option++)
        print_option(option);
}

static void print_usage(const cli_command *command)
{
    printf("Usage: tilespill %s", command->name);
    for (const char *const *operand = command->operands; *operand; operand++)
        printf(" %s", *operand);
    const cli_option *option;
    for (int i = 0; (option = cli_command_option(command, i)); i++) {
        if (option->required && option->letter)
            printf(" -%c %s", option->letter, option->value);
        else if (option->required)
            printf(" %s %s", option->name, option->value);
    }
    puts(" [OPTION]...");
}

static void print_command(const cli_command *command)
{
    print_usage(command);
    printf("\n%s", command->details);
    for (const cli_option_group *const *group = command->groups; *group; group++)
        print_group(*group);
    print_group(&cli_general_options);
    printf("\nExample:\n  %s\n", command->example);
}

static void print_overview(void)
{
    puts("Usage: tilespill COMMAND [OPTION]...\n\n"
         "Runs deep-learning operations that do not fit in device memory, tile by tile.\n\n"
         "Commands:");
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("  %-*s%s\n", HELP_COLUMN - 2, (*command)->name, (*command)->summary);
    print_group(&cli_general_options);
    puts("\nExamples:");
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("  %s\n", (*command)->example);
    puts("\ntilespill COMMAND --help lists a command's options.\n"
         "The exit code is 0 for success, 1 for a failure and 2 for a wrong command line.");
}

void cli_print_help(const cli_command *command)
{
    if (command)
        print_command(command);
    else
        print_overview();
}
