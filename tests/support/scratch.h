/* A folder of its own for each test that needs files. */
#ifndef TS_TESTS_SCRATCH_H
#define TS_TESTS_SCRATCH_H

#include <stddef.h>

/* cmocka set-up and tear-down: the test runs inside a new empty folder, which is then removed. */
int scratch_enter(void **state);
int scratch_leave(void **state);

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

/* Writes a file, making the folders on its path. */
void scratch_write(const char *path, const void *bytes, size_t size);

/* The number of entries in a folder, hidden ones included. */
int scratch_count(const char *folder);

#endif
