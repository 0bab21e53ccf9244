#include "cli/values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Entry i is the pair first[i]:second[i], or one number twice. */
typedef struct number_list {
    int count;
    bool has_pairs;
    int64_t first[TS_MAX_RANK], second[TS_MAX_RANK];
} number_list;

static bool take(const char **at, const char *token)
{
    *at += strspn(*at, " ");
    if (strncasecmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

static bool take_number(const char **at, int64_t *out)
{
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    errno = 0;
    *out = strtoll(*at, &end, 10);
    *at = end;
    return errno == 0;
}

static bool take_entry(const char **at, number_list *list)
{
    int i = list->count++;
    if (i == TS_MAX_RANK || !take_number(at, &list->first[i]))
        return false;
    list->second[i] = list->first[i];
    if (!take(at, ":"))
        return true;
    list->has_pairs = true;
    return take_number(at, &list->second[i]);
}

/* Brackets, and a comma before the closing one, let a shape be pasted from Python. */
static bool parse_list(const char *at, number_list *out)
{
    *out = (number_list){ 0 };
    const char *closer = NULL;
    if (take(&at, "("))
        closer = ")";
    else if (take(&at, "["))
        closer = "]";

    for (;;) {
        if (!take_entry(&at, out))
            return false;
        bool more = take(&at, ",") || take(&at, "x") || take(&at, "\u00d7");
        if (closer && take(&at, closer))
            return !at[strspn(at, " ")];
        if (!more)
            return !closer && !*at;
    }
}

cli_outcome cli_read_count(const cli_arguments *arguments, const char *name, int64_t highest,
                           int64_t *out)
{
    const char *text = cli_value(arguments, name);
    const char *at = text;
    if (text && (!take_number(&at, out) || *at || *out < 1 || *out > highest))
        return cli_misuse("%s is \"%.100s\"; give a whole number from 1 to %" PRId64, name, text,
                          highest);
    return CLI_OK;
}

cli_outcome cli_read_budget(const cli_arguments *arguments, const char *name, ts_budget *out)
{
    const char *text = cli_value(arguments, name);
    if (text && ts_budget_parse(text, out) != TS_OK)
        return cli_misuse("%s: %s", name, ts_error_message());
    return CLI_OK;
}

cli_outcome cli_read_dtype(const cli_arguments *arguments, const char *name, ts_dtype *out)
{
    static const struct {
        const char *name;
        ts_dtype dtype;
    } types[] = {
        { "float32", TS_FLOAT32 }, { "fp32", TS_FLOAT32 }, { "float16", TS_FLOAT16 },
        { "fp16", TS_FLOAT16 },    { "half", TS_FLOAT16 }, { "bfloat16", TS_BFLOAT16 },
        { "bf16", TS_BFLOAT16 },
    };
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (!strcasecmp(text, types[i].name)) {
            *out = types[i].dtype;
            return CLI_OK;
        }
    }
    return cli_misuse("%s is \"%.100s\"; give float32, float16 or, for a plan, bfloat16", name,
                      text);
}

cli_outcome cli_read_shape(const cli_arguments *arguments, const char *name, ts_tensor *out)
{
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    number_list list;
    if (!parse_list(text, &list) || list.has_pairs)
        return cli_misuse("%s is \"%.100s\"; give a shape of up to %d sizes, such as 1x3x224x224",
                          name, text, TS_MAX_RANK);
    out->rank = list.count;
    memcpy(out->shape, list.first, sizeof out->shape);
    return CLI_OK;
}

static cli_outcome check_count(const char *name, const char *text, int count, int axes)
{
    if (count != 1 && count != axes)
        return cli_misuse("%s is \"%.100s\", which has %d values, but the input has %d spatial %s; "
                          "give one value, or one for each axis",
                          name, text, count, axes, axes == 1 ? "axis" : "axes");
    return CLI_OK;
}

static cli_outcome spread(const char *name, const char *text, const number_list *list, int axes,
                          int64_t *first, int64_t *second)
{
    CLI_TRY(check_count(name, text, list->count, axes));
    for (int axis = 0; axis < axes; axis++) {
        first[axis] = list->first[axis % list->count];
        second[axis] = list->second[axis % list->count];
    }
    return CLI_OK;
}

cli_outcome cli_read_per_axis(const cli_arguments *arguments, const char *name, int axes,
                              int64_t lowest, int64_t *out)
{
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    number_list list;
    bool valid = parse_list(text, &list) && !list.has_pairs;
    for (int i = 0; valid && i < list.count; i++)
        valid = list.first[i] >= lowest;
    if (!valid)
        return cli_misuse("%s is \"%.100s\"; give a whole number of at least %" PRId64
                          ", or one for each axis, such as 2,1",
                          name, text, lowest);
    return spread(name, text, &list, axes, out, out);
}

cli_outcome cli_read_per_side(const cli_arguments *arguments, const char *name, int axes,
                              int64_t *before, int64_t *after)
{
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    number_list list;
    if (!parse_list(text, &list))
        return cli_misuse("%s is \"%.100s\"; give a whole number of at least 0, one for each axis "
                          "(2,1), or before:after for each axis (0:1,2:3)",
                          name, text);
    return spread(name, text, &list, axes, before, after);
}

cli_outcome cli_read_lengths(const cli_arguments *arguments, const char *name, int axes,
                             double *out)
{
    const char *text = cli_value(arguments, name);
    if (!text)
        return CLI_OK;
    double lengths[TS_MAX_RANK];
    int count = 0;
    const char *at = text;
    bool valid;
    do {
        char *end;
        lengths[count] = strtod(at, &end);
        /* strtod would take "0x1" for one number, in hexadecimal. */
        valid = lengths[count] > 0 && isfinite(lengths[count]) && at + strcspn(at, "xX") >= end;
        at = end;
    } while (valid && ++count < TS_MAX_RANK && (take(&at, ",") || take(&at, "x")));
    if (!valid || *at)
        return cli_misuse(
            "%s is \"%.100s\"; give a number above 0 with no unit, such as 0.02, or one "
            "for each axis, such as 0.05,0.05,0.1",
            name, text);
    CLI_TRY(check_count(name, text, count, axes));
    for (int axis = 0; axis < axes; axis++)
        out[axis] = lengths[axis % count];
    return CLI_OK;
}
