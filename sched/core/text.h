/* Text for messages, reports and traces. Nothing here depends on the locale. */
#ifndef TS_CORE_TEXT_H
#define TS_CORE_TEXT_H

#include "core/region.h"
#include "core/status.h"

/* A short string returned by value: ts_bytes_label(n).text lasts to the end of the statement. */
typedef struct ts_label {
    char text[176];
} ts_label;

/* "1.37 GiB", rounded to three digits. */
ts_label ts_bytes_label(int64_t bytes);
/* The same rounded up, so that it can be typed back as a budget that is enough. */
ts_label ts_budget_label(int64_t bytes);
/* "1x3x224x224", or "scalar". */
ts_label ts_shape_label(const ts_shape *shape);
ts_label ts_decimal_label(double value, int decimals);

/* A growing string that starts zeroed. The first failure stays in `status`. */
typedef struct ts_text {
    char *data;
    int64_t size, capacity;
    ts_status status;
} ts_text;

void ts_text_add(ts_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void ts_text_clear(ts_text *text);
void ts_text_release(ts_text *text);

#endif
