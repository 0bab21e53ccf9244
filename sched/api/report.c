#include "api/report.h"

#include "core/growable.h"

const char *ts_device_family(const ts_device *device)
{
    if (device->kind == TS_DEVICE_CUDA)
        return "cuda";
    return device->traits.in_place ? "cpu" : "cpu-staged";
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
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a string pointer");
    *out = NULL;
    if (format != TS_FORMAT_TEXT && format != TS_FORMAT_JSON)
        return ts_fail(TS_ERR_ARGUMENT, "format is %d; use TS_FORMAT_TEXT or TS_FORMAT_JSON",
                       (int)format);

    TS_TRY(ts_context_claim(context));
    ts_text_clear(&context->text);
    ts_status status =
        write(context, format == TS_FORMAT_JSON ? &ts_report_json_style : &ts_report_text_style);
    if (status == TS_OK)
        *out = context->text.data;
    ts_context_yield(context);
    return status;
}

ts_status ts_report_format(ts_context *context, ts_format format, const char **out)
{
    return format_with(write_outcome, context, format, out);
}

ts_status ts_devices_format(ts_context *context, ts_format format, const char **out)
{
    return format_with(write_devices, context, format, out);
}
