/* Public structs that start with `struct_size`, and so may be older or newer than the library. */
#ifndef TS_CORE_GROWABLE_H
#define TS_CORE_GROWABLE_H

#include <stddef.h>

#include "core/status.h"

/* Copies the caller's known bytes over a zeroed `ours`, and refuses unknown non-zero bytes.
 * NULL gives all zeros. `name` is the argument's name, for the message. */
ts_status ts_growable_read(const char *name, const void *theirs, void *ours, size_t our_size);

/* Fills the caller's struct as far as both know it, and zeroes the rest. */
ts_status ts_growable_write(const char *name, const void *ours, size_t our_size, void *theirs);

#endif
