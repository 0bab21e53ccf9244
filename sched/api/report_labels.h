/* The names and figures that every form of the report uses. */
#ifndef TS_API_REPORT_LABELS_H
#define TS_API_REPORT_LABELS_H

#include "core/text.h"
#include "plan/plan.h"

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
