/* Recording failures. The message is per thread, and recording one never allocates. */
#ifndef TS_CORE_STATUS_H
#define TS_CORE_STATUS_H

#include <tilespill/status.h>

#define TS_MESSAGE_BYTES 1024

/* Returns a failed status from the enclosing function. Only for code with nothing to clean up. */
#define TS_TRY(call)                    \
    do {                                \
        ts_status try_status_ = (call); \
        if (try_status_ != TS_OK)       \
            return try_status_;         \
    } while (0)

/* Records a message and yields `status`. The arguments may include ts_error_message(), to add
 * context to it. A macro, so that static analysis sees which status comes back. */
#define ts_fail(status, ...) (ts_message_set(__VA_ARGS__), (ts_status)(status))

void ts_message_set(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
