/* NumPy's type strings, such as "<f4". */
#ifndef TS_TENSOR_NPY_DTYPE_H
#define TS_TENSOR_NPY_DTYPE_H

#include <stdbool.h>

#include "core/status.h"
#include "core/text.h"

/* bool reads as uint8. A failure's message is as for ts_npy_header_parse(). */
ts_status ts_npy_dtype_parse(const char *descr, ts_dtype *dtype, bool *byte_swapped);

/* In this machine's byte order. `dtype` is any but TS_BFLOAT16. */
ts_label ts_npy_dtype_label(ts_dtype dtype);

#endif
