/* Turning a stated budget into bytes. */
#ifndef TS_MEM_BUDGET_H
#define TS_MEM_BUDGET_H

#include <stdbool.h>

#include <tilespill/context.h>

/* `name` is the option's, for the message. */
ts_status ts_budget_check(const char *name, ts_budget budget);

/* `available_bytes` is the free memory plus what the library already holds there. */
int64_t ts_budget_resolve(ts_budget budget, int64_t available_bytes);

#endif
