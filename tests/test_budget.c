/* Sizes as people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#include <tilespill/context.h>

#include "core/integer.h"
#include "core/text.h"

static ts_budget parse(const char *text)
{
    ts_budget budget = { .bytes = 1, .fraction = 1 };
    if (ts_budget_parse(text, &budget) != TS_OK)
        fail_msg("%s", ts_error_message());
    return budget;
}

static void sizes_are_exact(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {
        { "1048576", TS_MIB },
        { "2GiB", 2 * TS_GIB },
        { "2G", 2 * TS_GIB },
        { "2gib", 2 * TS_GIB },
        { "2GIB", 2 * TS_GIB },
        { "512Mi", 512 * TS_MIB },
        { "64k", 64 * TS_KIB },
        { "3T", 3072 * TS_GIB },
        { "1.5 gb", 1500000000 },
        { "4.35GB", 4350000000 }, /* one less in floating point */
        { "8kB", 8000 },
        { ".5M", TS_MIB / 2 },
        { "2.G", 2 * TS_GIB },
        { "0.3K", 307 },
        { "100 B", 100 },
        { "100 bytes", 100 },
        { "+007", 7 },
        { " \t8 MiB \r\n", 8 * TS_MIB },
        { "2e9", 2000000000 },
        { "2.5E+3 KB", 2500000 },
        { "1000000.0", 1000000 },
        { "1.50000000000000000000000000001G", 1536 * TS_MIB },
        { "9223372036854775807", INT64_MAX },
        { "8.8817841970012523233890533447265625e-16P", 1 },
    };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        ts_budget budget = parse(cases[i].text);
        if (budget.bytes != (uint64_t)cases[i].bytes || budget.fraction != 0)
            fail_msg("\"%s\" gave %llu bytes", cases[i].text, (unsigned long long)budget.bytes);
    }
}

static void an_exponent_makes_up_for_any_number_of_zeros(void **state)
{
    (void)state;
    char text[2048];
    snprintf(text, sizeof text, "7%0*de-1500", 1503, 0);
    assert_int_equal(parse(text).bytes, 7000);
    snprintf(text, sizeof text, "0.%0*d7e1503", 1500, 0);
    assert_int_equal(parse(text).bytes, 700);
}

static void a_percentage_is_a_fraction(void **state)
{
    (void)state;
    assert_true(parse("80%").fraction == 0.8);
    assert_true(parse("12.5 % ").fraction == 0.125);
    assert_true(parse("100.0%").fraction == 1);
    assert_int_equal(parse("80%").bytes, 0);
}

static void a_refusal_names_the_value_the_cause_and_the_way_out(void **state)
{
    (void)state;
    static const struct {
        const char *text, *cause, *way_out;
    } cases[] = {
        { "", "number", "512MiB" },
        { "GiB", "number", "512MiB" },
        { ".", "number", "512MiB" },
        { "nan", "number", "512MiB" },
        { "0", "zero", "default" },
        { "0.0 GiB", "zero", "default" },
        { "0.0001K", "zero", "default" },
        { "0%", "zero", "default" },
        { "-1", "negative", "above zero" },
        { "-5%", "negative", "above zero" },
        { "100.1%", "more than all", "at most 100%" },
        { "1e99%", "more than all", "at most 100%" },
        { "1,5G", "comma", "1.5G" },
        { "1,500", "comma", "1500M" },
        { "0.8", "whole number", "80%" },
        { "1.5", "whole number", "1.5GiB" },
        { "1.0000000000000000000000001", "whole number", "1.5GiB" },
        { "0e99999999999999999999", "zero", "default" },
        { "9223372036854775808", "too large", "less than" },
        { "99999999999999999999999999G", "too large", "less than" },
        { "8192PiB", "too large", "less than" },
        { "1e99999999999999999999", "too large", "less than" },
        { "2 gigs", "unit", "2G" },
        { "2GiB!", "unit", "2G" },
        { "2X", "unit", "2G" },
        { "1 000", "unit", "2G" },
        { "1.000.000", "unit", "2G" },
        { "0x100", "unit", "2G" },
        { "50%%", "unit", "80%" },
    };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        ts_budget budget = { .bytes = 1, .fraction = 1 };
        if (ts_budget_parse(cases[i].text, &budget) != TS_ERR_ARGUMENT)
            fail_msg("\"%s\" was accepted", cases[i].text);
        const char *message = ts_error_message();
        if (!strstr(message, cases[i].text) || !strstr(message, cases[i].cause) ||
            !strstr(message, cases[i].way_out))
            fail_msg("\"%s\" gave: %s", cases[i].text, message);
        assert_true(budget.bytes == 0 && budget.fraction == 0);
    }
}

static void null_arguments_are_refused(void **state)
{
    (void)state;
    ts_budget budget;
    assert_int_equal(ts_budget_parse(NULL, &budget), TS_ERR_ARGUMENT);
    assert_int_equal(ts_budget_parse("1G", NULL), TS_ERR_ARGUMENT);
}

static void a_budget_that_a_message_suggests_reads_back_as_enough(void **state)
{
    (void)state;
    for (int64_t bytes = 1; bytes < TS_MAX_ELEMENTS; bytes += bytes / 37 + 1)
        assert_in_range(parse(ts_budget_label(bytes).text).bytes, bytes, bytes + bytes / 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_exact),
        cmocka_unit_test(an_exponent_makes_up_for_any_number_of_zeros),
        cmocka_unit_test(a_percentage_is_a_fraction),
        cmocka_unit_test(a_refusal_names_the_value_the_cause_and_the_way_out),
        cmocka_unit_test(null_arguments_are_refused),
        cmocka_unit_test(a_budget_that_a_message_suggests_reads_back_as_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
