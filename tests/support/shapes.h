/* Random shapes and types, for layers that take tensors of any rank. */
#ifndef TEST_SUPPORT_SHAPES_H
#define TEST_SUPPORT_SHAPES_H

#include "core/region.h"

/* Of any rank, with 1 to `most` elements. The channels are often a whole number of vectors. */
ts_shape test_random_shape(int64_t most);

/* float32 half of the time, and otherwise a 16-bit type. */
ts_dtype test_random_precision(void);

/* What a few roundings to this type may cost, as a share of the largest value. */
double test_tolerance(ts_dtype dtype);

#endif
