/* cmocka, with assertions on statuses and messages. */
#ifndef TEST_SUPPORT_CHECK_H
#define TEST_SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <tilespill/tilespill.h>

/* Ends the test. The abort is never reached; it tells static analysis that nothing follows. */
#define test_stop(...)         \
    do {                       \
        fail_msg(__VA_ARGS__); \
        abort();               \
    } while (0)

#define assert_ok(call)                                                   \
    do {                                                                  \
        ts_status status_ = (call);                                       \
        if (status_ != TS_OK)                                             \
            test_stop("status %d: %s", (int)status_, ts_error_message()); \
    } while (0)

#define assert_contains(text, part)                           \
    do {                                                      \
        if (!strstr(text, part))                              \
            test_stop("\"%s\" is not in \"%s\"", part, text); \
    } while (0)

#define assert_fails(call, status, part)           \
    do {                                           \
        assert_int_equal(call, status);            \
        assert_contains(ts_error_message(), part); \
    } while (0)

/* Zeroed, and never NULL. */
static inline void *test_allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        test_stop("the test cannot allocate %lld items", (long long)count);
    return memory;
}

#endif
