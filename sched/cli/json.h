/* Users' text inside JSON. */
#ifndef TS_CLI_JSON_H
#define TS_CLI_JSON_H

/* Prints `text` on stdout as a quoted string. A path may be any bytes, and JSON must be UTF-8, so
 * bytes that are not become U+FFFD. */
void cli_print_json_string(const char *text);

#endif
