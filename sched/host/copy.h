/* Strided, converting copies between host memory and host memory. */
#ifndef TS_HOST_COPY_H
#define TS_HOST_COPY_H

#include "core/view.h"

void ts_host_copy(const ts_copy *copy, int threads);

#endif
