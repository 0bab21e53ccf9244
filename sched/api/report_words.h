/* The caller's words in a report, which may be any bytes. */
#ifndef TS_API_REPORT_WORDS_H
#define TS_API_REPORT_WORDS_H

#include <tilespill/report.h>

#include "core/text.h"

/* Adds `string` so that it is only text in that format, without quotes. Bytes that are not UTF-8
 * become U+FFFD, and so do control characters, except that JSON escapes them. */
void ts_words_add(ts_text *out, ts_format format, const char *string);

/* The same, ending in "..." if it would be wider than `columns`. Returns the columns taken. */
int ts_words_add_within(ts_text *out, ts_format format, const char *string, int columns);

/* Its width on a terminal. */
int ts_words_columns(const char *string);

#endif
