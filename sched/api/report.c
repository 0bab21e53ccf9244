#include "api/report.h"

#include <string.h>

#include "core/growable.h"
#include "core/integer.h"
#include "tensor/npy_draft.h"

ts_stage_totals ts_stage_totals_of(const ts_outcome *outcome)
{
    ts_stage_totals totals = { 0 };
    for (int64_t s = 0; s < outcome->stages.count; s++) {
        const ts_stage_summary *stage = &outcome->stages.at[s];
        totals.seconds += stage->seconds;
        totals.pass_seconds[stage->pass] += stage->seconds;
        totals.fates[stage->fate]++;
        for (ts_shelf shelf = 0; shelf < TS_SHELVES; shelf++)
            totals.peak_shelf_bytes[shelf] =
                ts_max(totals.peak_shelf_bytes[shelf], stage->shelf_bytes[shelf]);
    }
    return totals;
}

ts_status ts_report_get(const ts_context *context, ts_report *out)
{
    if (!context)
        return ts_fail(TS_ERR_ARGUMENT, "context is NULL; make one with ts_context_create()");
    return ts_growable_write("out", &context->outcome.totals, sizeof *out, out);
}

static ts_status write_outcome(ts_context *context, const ts_report_style *style)
{
    if (!context->outcome.exists)
        return ts_fail(TS_ERR_ARGUMENT, "there is nothing to report yet; run or plan a call first");
    style->outcome(context, &context->text);
    return context->text.status;
}

static ts_status write_devices(ts_context *context, const ts_report_style *style)
{
    if (!style->devices)
        return ts_fail(TS_ERR_ARGUMENT, "format is TS_FORMAT_SVG, but a list of devices has no "
                                        "picture; use TS_FORMAT_TEXT or TS_FORMAT_JSON");
    ts_memory_state memory[TS_MAX_DEVICES];
    for (int i = 0; i < context->devices.count; i++)
        TS_TRY(ts_context_device_memory(context, i, &memory[i]));
    ts_memory_state host = ts_context_host_memory(context);
    style->devices(context, memory, &host, &context->text);
    return context->text.status;
}

static ts_status format_with(ts_status (*write)(ts_context *, const ts_report_style *),
                             ts_context *context, ts_format format, const char **out)
{
    static const ts_report_style *const styles[] = { [TS_FORMAT_TEXT] = &ts_report_text_style,
                                                     [TS_FORMAT_JSON] = &ts_report_json_style,
                                                     [TS_FORMAT_SVG] = &ts_report_svg_style };
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a string pointer");
    *out = NULL;
    if ((unsigned)format >= (unsigned)TS_COUNT(styles))
        return ts_fail(
            TS_ERR_ARGUMENT,
            "format is %d; use TS_FORMAT_TEXT, TS_FORMAT_JSON or, for a report, TS_FORMAT_SVG",
            (int)format);

    TS_TRY(ts_context_claim(context));
    ts_text_clear(&context->text);
    ts_status status = write(context, styles[format]);
    if (status == TS_OK)
        *out = context->text.data;
    ts_context_yield(context);
    return status;
}

ts_status ts_report_format(ts_context *context, ts_format format, const char **out)
{
    return format_with(write_outcome, context, format, out);
}

static ts_status write_file(const char *path, const char *text, ts_draft *draft)
{
    int64_t size = (int64_t)strlen(text);
    TS_TRY(ts_draft_open(path, size, false, draft));
    TS_TRY(ts_draft_write(draft, 0, text, size));
    return ts_draft_publish(draft);
}

ts_status ts_report_save(ts_context *context, ts_format format, const char *path)
{
    if (!path || !*path)
        return ts_fail(TS_ERR_ARGUMENT, "path is %s; give the report a file, such as plan.svg",
                       path ? "empty" : "NULL");
    const char *text = "";
    TS_TRY(ts_report_format(context, format, &text));
    ts_draft draft;
    ts_status status = write_file(path, text, &draft);
    ts_draft_close(&draft);
    return status == TS_OK ? TS_OK : ts_fail(status, "\"%.600s\" %s", path, ts_error_message());
}

ts_status ts_devices_format(ts_context *context, ts_format format, const char **out)
{
    return format_with(write_devices, context, format, out);
}
