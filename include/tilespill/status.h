/** @file
 *  The version, status codes and error messages. */
#ifndef TILESPILL_STATUS_H
#define TILESPILL_STATUS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_VERSION_MAJOR 0
#define TS_VERSION_MINOR 1
#define TS_VERSION_PATCH 0

#if defined(__GNUC__)
#define TS_API __attribute__((visibility("default")))
#else
#define TS_API
#endif

/** What became of a call. */
typedef enum ts_status {
    TS_OK = 0,
    TS_ERR_ARGUMENT = 1,  /**< The call was refused before anything was written. */
    TS_ERR_MEMORY = 2,    /**< A budget is too small, or the system refused memory. */
    TS_ERR_DEVICE = 3,    /**< A device is missing, failed, or stopped answering. */
    TS_ERR_FILE = 4,      /**< A file cannot be read or written, or is malformed. */
    TS_ERR_CANCELLED = 5, /**< The progress callback asked to stop. */
    TS_ERR_INTERNAL = 6,  /**< A bug in tilespill. */
    TS_ERR_CALLBACK = 7,  /**< A callback of the caller's own operation failed. */
    TS_ERR_RANK = 8       /**< Another rank is dead or silent. End the job: the ranks are lost. */
} ts_status;

/** The version of the loaded library, as "major.minor.patch". */
TS_API const char *ts_version(void);

/** Describes this thread's latest failure. The text is borrowed until its next ts_ call. */
TS_API const char *ts_error_message(void);

#ifdef __cplusplus
}
#endif

#endif
