/* Sizes as people type them, and the command's numbers, shapes and lengths. Each is read a second
 * time with the C library. */
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli/values.h"
#include "fuzz/harness.h"

#define OPTION "--option"
#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

/* Takes the place of the command line. */
const char *cli_value(const cli_arguments *arguments, const char *name)
{
    (void)name;
    return arguments->settings[0].value;
}

static bool is_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return !strncasecmp(text, word, length) && !text[length + strspn(text + length, BLANKS)];
}

/* Zero for an unknown one. */
static long double unit_of(const char *text)
{
    if (is_word(text, "") || is_word(text, "b") || is_word(text, "byte") || is_word(text, "bytes"))
        return 1;
    for (int power = 1; power <= 5; power++) {
        if (strncasecmp(text, &"kmgtp"[power - 1], 1) != 0)
            continue;
        if (is_word(text + 1, "b"))
            return powl(1000, power);
        if (is_word(text + 1, "") || is_word(text + 1, "i") || is_word(text + 1, "ib"))
            return powl(1024, power);
    }
    return 0;
}

static void check_share(long double percent, bool is_accepted, ts_budget budget)
{
    if (is_accepted)
        fuzz_check(budget.bytes == 0 && budget.fraction > 0 && budget.fraction <= 1 &&
                   fabsl(budget.fraction - percent / 100) < 2e-14L);
    else
        fuzz_check(percent < 2e-12L || percent > 100);
}

static void check_bytes(long double number, long double unit, bool is_plain, ts_budget budget)
{
    long double low = floorl(number * unit * (1 - 4 * LDBL_EPSILON));
    long double high = floorl(number * unit * (1 + 4 * LDBL_EPSILON));
    if (budget.bytes) {
        fuzz_check(budget.fraction == 0 && budget.bytes <= INT64_MAX);
        fuzz_check(low <= budget.bytes && budget.bytes <= high);
        fuzz_check(unit > 1 || number == floorl(number));
    } else {
        fuzz_check(unit == 0 || low < 1 || high > INT64_MAX || (unit == 1 && !is_plain));
    }
}

static void try_budget(const char *text)
{
    ts_budget budget = { 1, 1 };
    ts_status status = ts_budget_parse(text, &budget);
    bool is_accepted = status == TS_OK;
    fuzz_check(is_accepted == (budget.bytes || budget.fraction != 0));
    if (!is_accepted) {
        fuzz_check(status == TS_ERR_ARGUMENT);
        char start[32];
        snprintf(start, sizeof start, "\"%.20s", text);
        fuzz_check_refusal(ts_error_message(), start);
    }

    char *end;
    const char *start = text + strspn(text, BLANKS);
    long double number = strtold(start, &end);
    if (end == start || start + strspn(start, DIGITS ".eE+-") < end) {
        fuzz_check(!is_accepted);
        return;
    }
    const char *unit = end + strspn(end, BLANKS);
    if (is_word(unit, "%"))
        check_share(number, is_accepted, budget);
    else
        check_bytes(number, unit_of(unit), start + strspn(start, DIGITS) == end, budget);
}

static bool accepts(cli_outcome outcome)
{
    fuzz_check(outcome == CLI_OK || outcome == CLI_USAGE);
    if (outcome == CLI_USAGE)
        fuzz_check_refusal(cli_recorded_message(), OPTION);
    return outcome == CLI_OK;
}

/* The runs of digits in a text that was accepted. */
typedef struct numbers {
    int count;
    int64_t at[2 * TS_MAX_RANK];
} numbers;

static numbers numbers_in(const char *text)
{
    numbers found = { 0 };
    fuzz_check(!strpbrk(text, "-."));
    for (char *at = strpbrk(text, DIGITS); at; at = strpbrk(at, DIGITS)) {
        fuzz_check(found.count < 2 * TS_MAX_RANK);
        errno = 0;
        found.at[found.count++] = strtoll(at, &at, 10);
        fuzz_check(errno == 0);
    }
    fuzz_check(found.count > 0);
    return found;
}

static void try_count_and_shape(const cli_arguments *arguments, const char *text)
{
    int64_t count;
    if (accepts(cli_read_count(arguments, OPTION, INT32_MAX, &count))) {
        numbers found = numbers_in(text);
        fuzz_check(found.count == 1 && found.at[0] == count && count >= 1 && count <= INT32_MAX);
    }
    ts_tensor tensor = TS_TENSOR_INIT;
    if (accepts(cli_read_shape(arguments, OPTION, &tensor))) {
        numbers found = numbers_in(text);
        fuzz_check(tensor.rank == found.count && tensor.rank <= TS_MAX_RANK);
        fuzz_check(!memcmp(tensor.shape, found.at, sizeof tensor.shape));
    }
}

static void try_per_axis(const cli_arguments *arguments, const char *text, int axes)
{
    int64_t before[TS_MAX_RANK];
    int64_t after[TS_MAX_RANK];
    if (accepts(cli_read_per_axis(arguments, OPTION, axes, 1, before))) {
        numbers found = numbers_in(text);
        fuzz_check(found.count == 1 || found.count == axes);
        for (int axis = 0; axis < axes; axis++)
            fuzz_check(before[axis] >= 1 && before[axis] == found.at[axis % found.count]);
    }
    if (!accepts(cli_read_per_side(arguments, OPTION, axes, before, after)))
        return;
    numbers found = numbers_in(text);
    const char *at = text;
    for (int axis = 0, next = 0; axis < axes; axis++) {
        if (next == found.count)
            at = text, next = 0;
        fuzz_check(before[axis] == found.at[next]);
        at += strcspn(at, DIGITS);
        at += strspn(at, DIGITS " ");
        if (*at == ':') {
            at += 1 + strspn(at + 1, DIGITS " ");
            next++;
        }
        fuzz_check(after[axis] == found.at[next++]);
    }
}

static void try_lengths(const cli_arguments *arguments, const char *text, int axes)
{
    double lengths[TS_MAX_RANK];
    if (!accepts(cli_read_lengths(arguments, OPTION, axes, lengths)))
        return;
    char *copy = strdup(text);
    fuzz_check(copy);
    char *rest = copy;
    double expected = 0;
    for (int axis = 0; axis < axes; axis++) {
        fuzz_check(rest || !strpbrk(text, ",xX"));
        if (rest)
            expected = strtod(strsep(&rest, ",xX"), NULL);
        fuzz_check(lengths[axis] == expected && expected > 0 && isfinite(expected));
    }
    fuzz_check(!rest);
    free(copy);
}

void fuzz_one(const char *bytes, size_t size)
{
    (void)size;
    try_budget(bytes);
    cli_arguments arguments = { .settings = { { OPTION, bytes } }, .setting_count = 1 };
    try_count_and_shape(&arguments, bytes);
    for (int axes = 1; axes <= 4; axes++) {
        try_per_axis(&arguments, bytes, axes);
        try_lengths(&arguments, bytes, axes);
    }
}

void fuzz_start(void)
{
    static const char *const seeds[] = {
        "2GiB",    "1.5 gb",     " +.5e3K\n",         "12.5 %",        "9223372036854775807",
        "0:1,2:3", "[8 x 8, 8]", "(1, 3, 224, 224,)", "0.05,0.05x0.1",
    };
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        fuzz_seed_text(seeds[i]);
    char text[2048];
    snprintf(text, sizeof text, "7%0*de-900", 903, 0);
    fuzz_seed_text(text);
}
