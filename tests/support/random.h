/* Seeded cases. TS_TEST_SEED picks the first, and TS_TEST_CASES how many each property test runs:
 * a number, or a share of its usual number such as 25%, rounded up. */
#ifndef TEST_SUPPORT_RANDOM_H
#define TEST_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

/* Calls `check` once for each seed, with the generator seeded. A failure prints the seed. */
void test_for_seeds(int default_count, void (*check)(void));

/* What TS_TEST_CASES makes of a test's usual number of cases. */
int64_t test_cases(int default_count);

void test_seed(uint64_t seed);

/* From `low` to `high`, both included. */
int64_t test_between(int64_t low, int64_t high);
bool test_one_in(int64_t n);

/* A cmocka teardown that says which seed was running if the test did not reach its end. */
int test_report_seed(void **state);

#define seeded_test(test) cmocka_unit_test_teardown(test, test_report_seed)

#endif
