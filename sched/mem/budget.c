#include "mem/budget.h"

#include "core/integer.h"
#include "core/status.h"
#include "core/text.h"

/* Libraries load their kernels into device memory on first use, and not all free memory can be
 * allocated. */
#define LARGEST_RESERVE TS_GIB
#define SMALLEST_RESERVE (256 * TS_MIB)

#define LARGEST_BUDGET ((uint64_t)1 << 56)

ts_status ts_budget_check(const char *name, ts_budget budget)
{
    if (!(budget.fraction >= 0 && budget.fraction <= 1))
        return ts_fail(TS_ERR_ARGUMENT, "%s.fraction is %g; give a share above 0 and at most 1",
                       name, budget.fraction);
    if (budget.bytes && budget.fraction > 0)
        return ts_fail(TS_ERR_ARGUMENT, "%s has both bytes and a fraction (%g); set only one", name,
                       budget.fraction);
    return TS_OK;
}

int64_t ts_budget_resolve(ts_budget budget, int64_t available_bytes)
{
    if (budget.bytes)
        return (int64_t)(budget.bytes < LARGEST_BUDGET ? budget.bytes : LARGEST_BUDGET);

    int64_t reserve = ts_clamp(available_bytes / 10, SMALLEST_RESERVE, LARGEST_RESERVE);
    int64_t bytes = budget.fraction > 0 ? (int64_t)(budget.fraction * (double)available_bytes)
                                        : available_bytes - ts_min(reserve, available_bytes / 2);

    /* Free memory wavers from call to call. Six leading bits let a cached plan be found again. */
    int64_t step = 1;
    while (bytes / step >= 64)
        step *= 2;
    return bytes / step * step;
}

int64_t ts_budget_steady(ts_recent_budgets *recent, int64_t bytes)
{
    int64_t least = INT64_MAX;
    for (int i = 0; i < TS_RECENT_BUDGETS; i++)
        if (recent->bytes[i] >= bytes - bytes / 16)
            least = ts_min(least, recent->bytes[i]);
    if (least <= bytes)
        return least;
    recent->bytes[recent->next] = bytes;
    recent->next = (recent->next + 1) % TS_RECENT_BUDGETS;
    return bytes;
}
