/* What counts as steady growth. */
#include <math.h>

#include "core/integer.h"
#include "mem/trend.h"
#include "support/check.h"
#include "support/random.h"

#define RULE ((ts_trend_rule){ 12, 64 * TS_MIB })
#define NEVER (-1)

typedef int64_t (*series)(int64_t step);

static int64_t size, period; /* of the series in hand */

/* The steps that it takes to see growth. */
static int64_t first_growth(series bytes, ts_trend_rule rule, int64_t steps, ts_growth *out)
{
    ts_trend trend = { 0 };
    for (int64_t step = 0; step < steps; step++)
        if ((*out = ts_trend_add(&trend, rule, bytes(step))).bytes)
            return step + 1;
    return NEVER;
}

static int64_t staircase(int64_t step)
{
    return TS_GIB + step / period * size;
}

static void a_fast_leak_is_seen_as_soon_as_the_rule_allows(void **state)
{
    (void)state;
    ts_growth growth;
    size = 6 * TS_MIB;
    period = 1;
    assert_int_equal(first_growth(staircase, RULE, 1000, &growth), 12);
    assert_int_equal(growth.bytes, 66 * TS_MIB);
    assert_int_equal(growth.steps, 11);
    assert_int_equal(first_growth(staircase, (ts_trend_rule){ 100, 1 }, 1000, &growth), 108);
    assert_int_equal(first_growth(staircase, (ts_trend_rule){ 12, 67 * TS_MIB }, 99, &growth), 24);
}

static void check_staircase(void)
{
    size = test_between(1, 1000) * TS_MIB / 4;
    period = test_between(1, 50);
    int64_t enough = period * ts_max(12, ts_ceil_div(RULE.bytes, size));
    ts_growth growth;
    int64_t steps = first_growth(staircase, RULE, 100 * enough, &growth);
    assert_in_range(steps, enough - 2 * period, 3 * enough);
    /* Each end of the span is off by less than one stair. */
    assert_true(llabs(growth.bytes - size * growth.steps / period) <= size);
}

static void a_leak_of_any_size_and_period_is_seen_with_its_rate(void **state)
{
    (void)state;
    test_for_seeds(200, check_staircase);
}

static int64_t noise(int64_t step)
{
    (void)step;
    return test_between(0, 4 * TS_GIB);
}

static int64_t leak_under_noise(int64_t step)
{
    return noise(step) + step * TS_MIB;
}

static void check_noise(void)
{
    ts_growth growth;
    assert_int_equal(first_growth(noise, RULE, 5000, &growth), NEVER);
    assert_in_range(first_growth(leak_under_noise, RULE, 5000, &growth), 12, 4000);
}

static void noise_is_not_growth_and_does_not_hide_it(void **state)
{
    (void)state;
    test_for_seeds(50, check_noise);
}

static int64_t jump_and_drift(int64_t step)
{
    return step + (step > period ? 8 * TS_GIB : 0);
}

/* Each step meets a tenth of what is not yet in it. */
static int64_t filling_cache(int64_t step)
{
    return (int64_t)(0x1p33 * (1 - pow(0.9, (double)step)));
}

static int64_t sawtooth(int64_t step)
{
    return step % 11 * TS_GIB;
}

static void jumps_warming_up_and_short_cycles_are_not_growth(void **state)
{
    (void)state;
    ts_growth growth;
    for (period = 0; period < 40; period++)
        assert_int_equal(first_growth(jump_and_drift, RULE, 1000, &growth), NEVER);
    assert_int_equal(first_growth(filling_cache, RULE, 5000, &growth), NEVER);
    assert_int_equal(first_growth(sawtooth, RULE, 5000, &growth), NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_leak_is_seen_as_soon_as_the_rule_allows),
        seeded_test(a_leak_of_any_size_and_period_is_seen_with_its_rate),
        seeded_test(noise_is_not_growth_and_does_not_hide_it),
        cmocka_unit_test(jumps_warming_up_and_short_cycles_are_not_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
