/* Row-major indices and their coordinates, for references. */
#ifndef TEST_SUPPORT_COORDINATES_H
#define TEST_SUPPORT_COORDINATES_H

#include "core/region.h"

typedef struct test_point {
    int64_t at[TS_MAX_RANK];
} test_point;

static inline test_point test_point_of(const ts_shape *shape, int64_t index)
{
    test_point point = { { 0 } };
    for (int axis = (int)shape->rank - 1; axis >= 0; axis--) {
        point.at[axis] = index % shape->size[axis];
        index /= shape->size[axis];
    }
    return point;
}

/* -1 for a point outside the shape. */
static inline int64_t test_index_of(const ts_shape *shape, const test_point *point)
{
    int64_t index = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (point->at[axis] < 0 || point->at[axis] >= shape->size[axis])
            return -1;
        index = index * shape->size[axis] + point->at[axis];
    }
    return index;
}

#endif
