#include "support/random.h"

#include "support/check.h"

static uint64_t generator;
static long long running_seed = -1;

static long long number_from(const char *variable, long long otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

int64_t test_cases(int default_count)
{
    const char *text = getenv("TS_TEST_CASES");
    long long count = number_from("TS_TEST_CASES", default_count);
    return text && strchr(text, '%') ? (count * default_count + 99) / 100 : count;
}

void test_seed(uint64_t seed)
{
    generator = seed;
}

int64_t test_between(int64_t low, int64_t high)
{
    uint64_t bits = generator += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return low + (int64_t)((bits ^ bits >> 32) % (uint64_t)(high - low + 1));
}

bool test_one_in(int64_t n)
{
    return test_between(1, n) == 1;
}

void test_for_seeds(int default_count, void (*check)(void))
{
    long long first = number_from("TS_TEST_SEED", 1);
    long long end = first + test_cases(default_count);
    print_message("seeds %lld to %lld\n", first, end - 1);
    for (running_seed = first; running_seed < end; running_seed++) {
        test_seed((uint64_t)running_seed);
        check();
    }
    running_seed = -1;
}

int test_report_seed(void **state)
{
    (void)state;
    if (running_seed >= 0)
        print_error("to repeat: TS_TEST_SEED=%lld TS_TEST_CASES=1\n", running_seed);
    running_seed = -1;
    return 0;
}
