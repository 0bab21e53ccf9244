/* The forms that a context's devices and its latest outcome are written in. */
#ifndef TS_API_REPORT_H
#define TS_API_REPORT_H

#include "api/context.h"
#include "api/report_labels.h"
#include "api/report_words.h"

typedef struct ts_report_style {
    void (*outcome)(const ts_context *context, ts_text *out);
    /* `memory` is by device. NULL in a style that has no form for them. */
    void (*devices)(const ts_context *context, const ts_memory_state *memory,
                    const ts_memory_state *host, ts_text *out);
} ts_report_style;

extern const ts_report_style ts_report_text_style;
extern const ts_report_style ts_report_json_style;
extern const ts_report_style ts_report_svg_style;

/* What an outcome's stages come to. */
typedef struct ts_stage_totals {
    double seconds, pass_seconds[TS_PASS_BACKWARD + 1]; /* as predicted */
    int64_t fates[TS_FATE_DROPPED + 1];                 /* the stages that have each */
    int64_t peak_shelf_bytes[TS_SHELVES];
} ts_stage_totals;

ts_stage_totals ts_stage_totals_of(const ts_outcome *outcome);

/* The text's form for many stages: a line for each, and their totals. */
void ts_report_add_table(const ts_outcome *outcome, ts_text *out);

#endif
