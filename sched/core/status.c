#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define QUOTE(x) #x
#define VERSION(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

static _Thread_local char message[TS_MESSAGE_BYTES];

const char *ts_version(void)
{
    return VERSION(TS_VERSION_MAJOR, TS_VERSION_MINOR, TS_VERSION_PATCH);
}

const char *ts_error_message(void)
{
    return message;
}

void ts_message_set(const char *format, ...)
{
    char next[TS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    memcpy(message, next, strlen(next) + 1);
}
