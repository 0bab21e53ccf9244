#include "api/report_words.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "core/integer.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define ELLIPSIS "..."

typedef struct character {
    const char *bytes;
    int length;
    int32_t code; /* -1 for a byte that is not UTF-8 */
} character;

typedef struct code_range {
    int32_t first, last;
} code_range;

/* Those that a terminal obeys, that break or reorder a line, or that XML forbids. */
static const code_range controls[] = { { 0, 0x1f },        { 0x7f, 0x9f },     { 0x61c, 0x61c },
                                       { 0x200e, 0x200f }, { 0x2028, 0x202e }, { 0x2066, 0x2069 },
                                       { 0xfffe, 0xffff } };

/* wcwidth() follows the locale, so these name the common blocks of other widths than one. */
static const code_range combining[] = { { 0x300, 0x36f }, { 0x200b, 0x200d }, { 0xfe00, 0xfe0f } };
static const code_range wide[] = { { 0x1100, 0x115f },  { 0x2e80, 0xa4cf }, { 0xac00, 0xd7a3 },
                                   { 0xf900, 0xfaff },  { 0xff01, 0xff60 }, { 0x1f300, 0x1faff },
                                   { 0x20000, 0x3fffd } };

static bool is_in(int32_t code, const code_range *ranges, int count)
{
    for (int i = 0; i < count; i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return true;
    return false;
}

static character character_at(const char *string)
{
    const unsigned char *at = (const unsigned char *)string;
    const character malformed = { string, 1, -1 };
    if (*at < 0x80)
        return (character){ string, 1, *at };
    if (*at < 0xc0 || *at >= 0xf8)
        return malformed;

    int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
    int32_t code = *at & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return malformed;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const int32_t lowest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    bool surrogate = code >= 0xd800 && code < 0xe000;
    if (code < lowest[length] || code > 0x10ffff || surrogate)
        return malformed;
    return (character){ string, length, code };
}

static int columns_of(character c)
{
    if (is_in(c.code, combining, TS_COUNT(combining)))
        return 0;
    return is_in(c.code, wide, TS_COUNT(wide)) ? 2 : 1;
}

static void add_character(ts_text *out, ts_format format, character c)
{
    bool control = is_in(c.code, controls, TS_COUNT(controls));
    if (format == TS_FORMAT_JSON && control)
        ts_text_add(out, "\\u%04x", (unsigned)c.code);
    else if (control || c.code < 0)
        ts_text_add(out, REPLACEMENT);
    else if (format == TS_FORMAT_JSON && strchr("\"\\", *c.bytes))
        ts_text_add(out, "\\%c", *c.bytes);
    else if (format == TS_FORMAT_SVG && strchr("<>&\"'", *c.bytes))
        ts_text_add(out, "&#%d;", (int)c.code);
    else
        ts_text_add(out, "%.*s", c.length, c.bytes);
}

int ts_words_columns(const char *string)
{
    int columns = 0;
    for (character c; *string; string += c.length) {
        c = character_at(string);
        columns += columns_of(c);
    }
    return columns;
}

int ts_words_add_within(ts_text *out, ts_format format, const char *string, int columns)
{
    const char *ending = ts_words_columns(string) > columns ? ELLIPSIS : "";
    int used = (int)strlen(ending);
    for (character c; *string; string += c.length) {
        c = character_at(string);
        if (used + columns_of(c) > columns)
            break;
        add_character(out, format, c);
        used += columns_of(c);
    }
    ts_text_add(out, "%s", ending);
    return used;
}

void ts_words_add(ts_text *out, ts_format format, const char *string)
{
    ts_words_add_within(out, format, string, INT_MAX);
}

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
