/* The kernel's small text files under /proc and /sys. Nothing here allocates or fails. */
#ifndef TS_HOST_SYSFILE_H
#define TS_HOST_SYSFILE_H

#include <stdint.h>

#define TS_SYSFILE_LINE_BYTES 4096

typedef struct ts_sysfile {
    char text[8192];
} ts_sysfile;

/* Reads the lines of `folder`/`name` that fit, and are no longer than TS_SYSFILE_LINE_BYTES. A file
 * that cannot be read is empty. */
void ts_sysfile_read(const char *folder, const char *name, ts_sysfile *out);

/* The decimal digits that start `text`, saturating at INT64_MAX, or `absent` if there are none.
 * *end, unless NULL, points past them. */
int64_t ts_sysfile_number(const char *text, int64_t absent, const char **end);

/* The number on the line "key 12" or "key: 12 kB", or `absent`. */
int64_t ts_sysfile_field(const ts_sysfile *file, const char *key, int64_t absent);

#endif
