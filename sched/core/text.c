#include "core/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "core/integer.h"

ts_label ts_decimal_label(double value, int decimals)
{
    ts_label label;
    double scale = pow(10, decimals);
    double units = round(fabs(value) * scale);
    const char *sign = value < 0 && units > 0 ? "-" : "";
    if (decimals == 0)
        snprintf(label.text, sizeof label.text, "%s%.0f", sign, units);
    else
        snprintf(label.text, sizeof label.text, "%s%.0f.%0*.0f", sign, floor(units / scale),
                 decimals, fmod(units, scale));
    return label;
}

static ts_label bytes_label(int64_t bytes, double (*to_whole)(double))
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB" };
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024 && unit + 1 < TS_COUNT(units); unit++)
        value /= 1024;

    int decimals = (value < 100) + (value < 10);
    double digits = to_whole(value * pow(10, decimals));
    for (; decimals > 0 && fmod(digits, 10) == 0; decimals--)
        digits /= 10;

    ts_label label = ts_decimal_label(digits / pow(10, decimals), decimals);
    size_t used = strlen(label.text);
    snprintf(label.text + used, sizeof label.text - used, " %s", units[unit]);
    return label;
}

ts_label ts_bytes_label(int64_t bytes)
{
    return bytes_label(bytes, round);
}

ts_label ts_budget_label(int64_t bytes)
{
    return bytes_label(bytes, ceil);
}

ts_label ts_shape_label(const ts_shape *shape)
{
    ts_label label = { "scalar" };
    size_t used = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(label.text + used, sizeof label.text - used, "%s%" PRId64,
                                 axis ? "x" : "", shape->size[axis]);
    return label;
}

void ts_text_add(ts_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    if (text->status == TS_OK)
        text->status = ts_reserve(&text->data, &text->capacity, text->size + length + 1, 1);
    if (text->status != TS_OK)
        return;
    va_start(arguments, format);
    text->size += vsnprintf(text->data + text->size, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void ts_text_clear(ts_text *text)
{
    text->size = 0;
    text->status = TS_OK;
}

void ts_text_release(ts_text *text)
{
    ts_free(text->data);
    *text = (ts_text){ 0 };
}
