/* What the tests of the voxel kernels share. */
#ifndef TEST_SUPPORT_VOXEL_KEYS_H
#define TEST_SUPPORT_VOXEL_KEYS_H

#include "device/device.h"
#include "ops/voxels/layout.h"

/* For the kernels of test_voxel_kernels(). Its device has only a number of threads. */
extern ts_stream voxel_stream;

/* Draws that number, and an instruction set. */
void voxel_pick_processor(void);

/* Of exactly this size, so that a sanitizer sees the first word past it. The caller frees it. */
int64_t *voxel_words(int64_t count);

/* Compares two keys, for qsort() and bsearch(). */
int voxel_by_key(const void *a, const void *b);

/* Negative outside the bounds. */
int64_t voxel_key_of(const ts_key_layout *layout, const int64_t *voxel);

#endif
