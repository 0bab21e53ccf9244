/* Turning a stated budget into bytes. */
#ifndef TS_MEM_BUDGET_H
#define TS_MEM_BUDGET_H

#include <stdbool.h>

#include <tilespill/context.h>

/* `name` is the option's, for the message. */
ts_status ts_budget_check(const char *name, ts_budget budget);

/* `available_bytes` is the free memory plus what the library already holds there. */
int64_t ts_budget_resolve(ts_budget budget, int64_t available_bytes);

#define TS_RECENT_BUDGETS 8

/* Starts zeroed. */
typedef struct ts_recent_budgets {
    int64_t bytes[TS_RECENT_BUDGETS];
    int next;
} ts_recent_budgets;

/* For a budget that follows the free memory: the least of the recent ones that is at most a
 * sixteenth below `bytes`, or else `bytes`. So one that wavers settles on its low mark, and finds
 * its cached plans again. */
int64_t ts_budget_steady(ts_recent_budgets *recent, int64_t bytes);

#endif
