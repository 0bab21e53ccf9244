/* The files that people mistake for a .npy file. */
#ifndef TS_TENSOR_NPY_FOREIGN_H
#define TS_TENSOR_NPY_FOREIGN_H

#include "core/status.h"

/* Fails with what the file seems to be and how to convert it. The message is as for
 * ts_npy_header_parse(). */
ts_status ts_npy_refuse_foreign(const char *file, int64_t size);

#endif
