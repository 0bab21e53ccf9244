/* Sizes as people type them. The C library's parsers and case rules follow the locale, so none
 * are used. */
#include <stdbool.h>
#include <string.h>

#include <tilespill/context.h>

#include "core/ascii.h"
#include "core/integer.h"
#include "core/status.h"

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define EXAMPLES "write a size such as 512MiB, 2G or 1.5GB, or a share such as 80%"

/* No text has so many digits that it could make up for a larger one. */
#define LARGEST_EXPONENT ((int64_t)1 << 56)

/* It stays as text, so that "1.1GB" is exactly 1,100,000,000 and no digit is lost. */
typedef struct decimal {
    const char *text;
    int64_t whole_digits, digits; /* before the point, and in all */
    int64_t exponent;
} decimal;

static ts_status refuse(const char *text, const char *problem, const char *remedy)
{
    return ts_fail(TS_ERR_ARGUMENT, "the size \"%.100s\" %s; %s", text, problem, remedy);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *read_exponent(const char *start, decimal *number)
{
    if (*start != 'e' && *start != 'E')
        return start;
    bool negative = start[1] == '-';
    const char *at = start + 1 + (negative || start[1] == '+');
    if (!is_digit(*at))
        return start;
    int64_t power = 0;
    for (; is_digit(*at); at++)
        power = ts_min(power * 10 + (*at - '0'), LARGEST_EXPONENT);
    number->exponent = negative ? -power : power;
    return at;
}

/* Returns what follows the number, or NULL if there is no number. */
static const char *read_decimal(const char *at, decimal *out)
{
    *out = (decimal){ .text = at };
    if (!is_digit(at[*at == '.']))
        return NULL;
    out->digits = out->whole_digits = (int64_t)strspn(at, DIGITS);
    at += out->whole_digits;
    if (*at == '.') {
        int64_t decimals = (int64_t)strspn(at + 1, DIGITS);
        out->digits += decimals;
        at += 1 + decimals;
    }
    return read_exponent(at, out);
}

/* Whether `text` is the lower-case `word` in any case, with nothing but blanks after it. */
static bool spells(const char *text, const char *word)
{
    const char *rest = ts_ascii_after(text, word);
    return rest && !rest[strspn(rest, BLANKS)];
}

/* Zero for an unknown unit. */
static int64_t unit_bytes(const char *unit)
{
    static const char prefixes[] = "KkMmGgTtPp";
    if (spells(unit, "") || spells(unit, "b") || spells(unit, "byte") || spells(unit, "bytes"))
        return 1;

    const char *prefix = strchr(prefixes, *unit++);
    bool binary = spells(unit, "") || spells(unit, "i") || spells(unit, "ib");
    if (!prefix || !(binary || spells(unit, "b")))
        return 0;
    int64_t bytes = 1;
    for (int64_t power = (prefix - prefixes) / 2; power >= 0; power--)
        bytes *= binary ? 1024 : 1000;
    return bytes;
}

/* Zeros go on for ever on both sides. */
static int digit_at(decimal number, int64_t place)
{
    if (place < 0 || place >= number.digits)
        return 0;
    return number.text[place + (place >= number.whole_digits)] - '0';
}

/* number x factor, rounded down, or -1 if it passes INT64_MAX. The factor is at most 2^50. */
static int64_t scale(decimal number, int64_t factor, bool *exact)
{
    /* With 20 zeros between the point and the digits, the product is under 1 or too large. */
    int64_t point = ts_clamp(number.whole_digits + number.exponent, -20, number.digits + 20);
    int64_t carry = 0;
    *exact = true;
    for (int64_t place = number.digits - 1; place >= point; place--) {
        carry += digit_at(number, place) * factor;
        *exact = *exact && carry % 10 == 0;
        carry /= 10;
    }
    __int128 whole = 0;
    for (int64_t place = 0; place < point && whole <= INT64_MAX; place++)
        whole = whole * 10 + digit_at(number, place);
    __int128 product = whole * factor + carry;
    return product > INT64_MAX ? -1 : (int64_t)product;
}

static ts_status read_share(const char *text, decimal percent, ts_budget *out)
{
    const int64_t one_percent = 1000000000000;
    bool exact;
    int64_t parts = scale(percent, one_percent, &exact);
    if (parts < 0 || parts > 100 * one_percent)
        return refuse(text, "is more than all of the free memory", "give a share of at most 100%");
    if (parts == 0)
        return refuse(text, "is zero", "give a larger share, or none for the default");
    out->fraction = (double)parts / (double)(100 * one_percent);
    return TS_OK;
}

static ts_status read_bytes(const char *text, decimal number, const char *unit, ts_budget *out)
{
    int64_t factor = unit_bytes(unit);
    if (factor == 0)
        return refuse(text, "does not end in a known unit", EXAMPLES);
    bool exact;
    int64_t bytes = scale(number, factor, &exact);
    if (bytes < 0)
        return refuse(text, "is too large", "give less than 8192 PiB");
    if (factor == 1 && !exact)
        return refuse(text, "is not a whole number of bytes",
                      "add a unit, as in 1.5GiB, or write a share as 80%");
    if (bytes == 0)
        return refuse(text, "is zero bytes", "give a larger size, or none for the default");
    out->bytes = (uint64_t)bytes;
    return TS_OK;
}

ts_status ts_budget_parse(const char *text, ts_budget *out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "ts_budget_parse: out is NULL; pass a ts_budget to fill");
    *out = (ts_budget){ 0 };
    if (!text)
        return ts_fail(TS_ERR_ARGUMENT, "ts_budget_parse: text is NULL; %s", EXAMPLES);

    const char *at = text + strspn(text, BLANKS);
    if (*at == '-')
        return refuse(text, "is negative", "give a size above zero, or none for the default");
    if (strchr(at, ','))
        return refuse(text, "has a comma, which could mark decimals or thousands",
                      "use a point for decimals and nothing for thousands, as in 1.5G or 1500M");
    decimal number;
    at = read_decimal(at + (*at == '+'), &number);
    if (!at)
        return refuse(text, "does not start with a number", EXAMPLES);

    const char *unit = at + strspn(at, BLANKS);
    return spells(unit, "%") ? read_share(text, number, out) : read_bytes(text, number, unit, out);
}
