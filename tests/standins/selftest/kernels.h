/* The argument of every kernel in kernels.cu. */
#ifndef STANDIN_SELFTEST_KERNELS_H
#define STANDIN_SELFTEST_KERNELS_H

#include <stdint.h>

#define TEST_THREADS 128

typedef struct test_args {
    int32_t mistake; /* each kernel says what it then does wrong */
    struct {
        const int32_t *from;
        int32_t *to;
    } data;
    int64_t offset;
} test_args;

#endif
