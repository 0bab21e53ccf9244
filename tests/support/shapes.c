#include "support/shapes.h"

#include <math.h>

#include "support/random.h"

ts_shape test_random_shape(int64_t most)
{
    ts_shape shape = { .rank = test_one_in(3) ? test_between(0, TS_MAX_RANK) : test_between(2, 5) };
    for (int left = (int)shape.rank; left > 0; left--) {
        int axis = left % (int)shape.rank; /* the channels come last, and take what room is left */
        int64_t size = test_between(1, (int64_t)(2 * pow((double)most, 1.0 / left)));
        size = size < most ? size : most;
        if (axis == 1 && size > 8 && test_one_in(2))
            size -= size % 8;
        shape.size[axis] = size;
        most /= size;
    }
    return shape;
}

ts_dtype test_random_precision(void)
{
    if (test_one_in(2))
        return TS_FLOAT32;
    return test_one_in(2) ? TS_FLOAT16 : TS_BFLOAT16;
}

double test_tolerance(ts_dtype dtype)
{
    return dtype == TS_FLOAT32 ? 0x1p-20 : dtype == TS_FLOAT16 ? 0x1p-8 : 0x1p-5;
}
