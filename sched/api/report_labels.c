#include "api/report_labels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/integer.h"

#define SEPARATOR " > "
#define BACKWARD " backward"

typedef struct tally {
    const char *name;
    int count;
} tally;

/* Cuts `names` into strings, and counts each in the order of its first use. */
static int count_operations(char *names, tally *out)
{
    int kinds = 0;
    for (char *next; names; names = next) {
        next = strstr(names, SEPARATOR);
        if (next) {
            *next = '\0';
            next += strlen(SEPARATOR);
        }
        int kind = 0;
        while (kind < kinds && strcmp(out[kind].name, names) != 0)
            kind++;
        if (kind == kinds)
            out[kinds++] = (tally){ names, 0 };
        out[kind].count++;
    }
    return kinds;
}

ts_label ts_operations_label(const ts_stage_summary *stage)
{
    char names[sizeof stage->name];
    size_t length = (size_t)snprintf(names, sizeof names, "%s", stage->name);
    /* Wherever this is shown, so is the pass. */
    if (stage->pass == TS_PASS_BACKWARD && length > strlen(BACKWARD) &&
        !strcmp(names + length - strlen(BACKWARD), BACKWARD))
        names[length - strlen(BACKWARD)] = '\0';

    tally kinds[sizeof names / (sizeof SEPARATOR - 1) + 1];
    int count = count_operations(names, kinds);
    ts_label label = { "" };
    for (int i = 0; i < count; i++) {
        size_t used = strlen(label.text);
        snprintf(label.text + used, sizeof label.text - used,
                 kinds[i].count > 1 ? "%s%s x%d" : "%s%s", i ? ", " : "", kinds[i].name,
                 kinds[i].count);
    }
    return label;
}

ts_label ts_seconds_label(double seconds)
{
    static const char *const units[] = { "s", "ms", "us", "ns" };
    int unit = 0;
    for (; seconds > 0 && seconds < 0.9995 && unit + 1 < TS_COUNT(units); unit++)
        seconds *= 1000;

    int decimals = (seconds < 100) + (seconds < 10);
    while (decimals > 0 && fmod(round(seconds * pow(10, decimals)), 10) == 0)
        decimals--;
    ts_label label = ts_decimal_label(seconds, decimals);
    size_t used = strlen(label.text);
    snprintf(label.text + used, sizeof label.text - used, " %s", units[unit]);
    return label;
}

const char *ts_pass_name(ts_pass pass)
{
    static const char *const names[] = {
        [TS_PASS_FORWARD] = "forward",
        [TS_PASS_RECOMPUTE] = "recompute",
        [TS_PASS_BACKWARD] = "backward",
    };
    return names[pass];
}

const char *ts_fate_name(ts_fate fate)
{
    static const char *const names[] = {
        [TS_FATE_DEVICE] = "device",         [TS_FATE_HOST] = "host",       [TS_FATE_DISK] = "disk",
        [TS_FATE_RECOMPUTED] = "recomputed", [TS_FATE_DROPPED] = "dropped",
    };
    return names[fate];
}

const char *ts_shelf_name(ts_shelf shelf)
{
    return ts_fate_name((ts_fate)shelf);
}
