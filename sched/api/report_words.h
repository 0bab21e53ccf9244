/* The words that every form of the report uses, and the caller's own, which may be any bytes. */
#ifndef TS_API_REPORT_WORDS_H
#define TS_API_REPORT_WORDS_H

#include <tilespill/report.h>

#include "core/text.h"
#include "plan/plan.h"

/* Adds `string` so that it is only text in that format, without quotes. Bytes that are not UTF-8
 * become U+FFFD, and so do control characters, except that JSON escapes them. */
void ts_words_add(ts_text *out, ts_format format, const char *string);

/* The same, ending in "..." if it would be wider than `columns`. Returns the columns taken. */
int ts_words_add_within(ts_text *out, ts_format format, const char *string, int columns);

/* Its width on a terminal. */
int ts_words_columns(const char *string);

/* A stage's operations, each named once: "conv x3, relu x2, add". */
ts_label ts_operations_label(const ts_stage_summary *stage);

/* "1.37 s" or "250 ms". */
ts_label ts_seconds_label(double seconds);

const char *ts_pass_name(ts_pass pass);
const char *ts_fate_name(ts_fate fate);
const char *ts_shelf_name(ts_shelf shelf);

static inline const char *ts_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

#endif
