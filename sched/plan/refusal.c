#include "plan/refusal.h"

#include <stdio.h>

#include "core/integer.h"
#include "core/text.h"

/* The budget as the caller stated it. */
static ts_label budget_label(int64_t left_bytes, int64_t held_bytes)
{
    ts_label label = ts_bytes_label(left_bytes + held_bytes);
    size_t used = strlen(label.text);
    if (held_bytes)
        snprintf(label.text + used, sizeof label.text - used,
                 ", of which earlier forward passes hold %.16s until their backward passes or "
                 "ts_tape_destroy()",
                 ts_bytes_label(held_bytes).text);
    return label;
}

ts_status ts_refuse_on_device(const ts_machine *machine, const ts_walk_result *walked, int shares,
                              int64_t shelf_bytes)
{
    const int64_t *bytes = walked->bytes_by_tag;
    int64_t enough = walked->need_bytes * shares + shelf_bytes + machine->held_bytes;
    return ts_fail(TS_ERR_MEMORY,
                   "%s does not fit on %s: its smallest tile needs %s (weights %s, workspace %s, "
                   "data %s)%s, but the budget is %s. Raise the device budget to at least %s.",
                   walked->name, machine->name, ts_budget_label(walked->need_bytes).text,
                   ts_bytes_label(bytes[TS_TAG_WEIGHTS]).text,
                   ts_bytes_label(bytes[TS_TAG_WORKSPACE]).text,
                   ts_bytes_label(bytes[TS_TAG_TILES]).text,
                   shares > 1 ? " and callbacks get as much again" : "",
                   budget_label(machine->budget_bytes, machine->held_bytes).text,
                   ts_budget_label(enough).text);
}

ts_status ts_refuse_on_host(const ts_machine *machine, const ts_plan *plan, int64_t step_bytes)
{
    /* Staging and the spill file's window grow with the budget, to under a fifth of it. */
    int64_t enough = step_bytes + step_bytes / 4 + machine->held_host_bytes;
    int64_t tensors = plan->shelf_bytes[TS_SHELF_HOST];
    return ts_fail(
        TS_ERR_MEMORY,
        "the call does not fit on the host: it needs %s (whole tensors and sums %s, the "
        "plan %s, staging %s), but the budget is %s. Raise the host budget to at least %s.",
        ts_bytes_label(plan->host_need_bytes).text, ts_bytes_label(tensors).text,
        ts_bytes_label(ts_plan_size(plan)).text,
        ts_bytes_label(plan->host_need_bytes - tensors - ts_plan_size(plan)).text,
        budget_label(machine->host_budget_bytes, machine->held_host_bytes).text,
        ts_budget_label(enough).text);
}
