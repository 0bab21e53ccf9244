#include "api/report_words.h"

#include <limits.h>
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
