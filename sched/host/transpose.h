/* Transposing a small float32 matrix. */
#ifndef TS_HOST_TRANSPOSE_H
#define TS_HOST_TRANSPOSE_H

#include <stdint.h>

/* to[r * to_stride + c] = from[c * from_stride + r] */
void ts_transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                  int64_t to_stride, float *to);

#endif
