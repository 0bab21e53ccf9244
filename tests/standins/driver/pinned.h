/* Host memory that has been registered. No page is really locked. */
#ifndef STANDIN_DRIVER_PINNED_H
#define STANDIN_DRIVER_PINNED_H

#include "standins/driver/context.h"

/* The context that registered this byte, or NULL. */
CUcontext standin_pinned_owner(uintptr_t address);

/* Whether the bytes count as pinned in the context. A violation if only some are registered. */
CUresult standin_pinned_check(CUcontext context, const void *memory, size_t bytes, bool *pinned);

#endif
