/* Device memory. The addresses that callers get are inaccessible; the bytes lie elsewhere. */
#ifndef STANDIN_DRIVER_MEMORY_H
#define STANDIN_DRIVER_MEMORY_H

#include "standins/driver/context.h"

/* As float32, float16 and bfloat16, these bytes are NaN. */
#define STANDIN_POISON 0xff

/* The context of the live allocation that holds this byte, or NULL. */
CUcontext standin_memory_owner(uintptr_t address);

/* Where the bytes of an operand really lie. A violation unless they are inside one live allocation
 * of the context's. */
CUresult standin_memory_resolve(CUcontext context, const char *what, uintptr_t address,
                                size_t bytes, void **out);

/* The same for a kernel's pointer, which may lie a little outside until it is followed. */
CUresult standin_memory_resolve_near(CUcontext context, const char *what, uintptr_t address,
                                     void **out);

#endif
