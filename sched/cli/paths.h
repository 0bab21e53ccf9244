/* Paths given on the command line. */
#ifndef TS_CLI_PATHS_H
#define TS_CLI_PATHS_H

#include <stdbool.h>

/* Whether two paths name one file, which need not exist yet. */
bool cli_same_file(const char *a, const char *b);

#endif
