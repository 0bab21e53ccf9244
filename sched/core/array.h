/* Growing arrays. */
#ifndef TS_CORE_ARRAY_H
#define TS_CORE_ARRAY_H

#include <string.h>

#include "core/alloc.h"

/* Starts zeroed; free `at` with ts_free(). */
#define TS_ARRAY(type)           \
    struct {                     \
        type *at;                \
        int64_t count, capacity; \
    }

#define TS_RESERVE(array, n) ts_reserve(&(array).at, &(array).capacity, n, sizeof *(array).at)

/* Appends an item, or returns the failure from the enclosing function. */
#define TS_TRY_PUSH(array, ...)                       \
    do {                                              \
        TS_TRY(TS_RESERVE(array, (array).count + 1)); \
        (array).at[(array).count++] = (__VA_ARGS__);  \
    } while (0)

#endif
