/* Asking the caller for a rule. The planner trusts `needs`, so nothing is taken unchecked. */
#include <inttypes.h>

#include "core/integer.h"
#include "ops/custom/custom.h"

/* With halos of at most TS_MAX_ELEMENTS, no position then overflows. */
#define FURTHEST_REACH ((int64_t)1 << 60)
#define LARGEST_ESTIMATE 1e18

static const ts_axis_need whole_axis = { .output_axis = -1 };

static ts_status check_output(const ts_custom_rule *rule)
{
    if (rule->struct_size != sizeof *rule)
        return ts_fail(TS_ERR_ARGUMENT, "struct_size has changed; set only the other fields");
    if (rule->rank < 0 || rule->rank > TS_MAX_RANK)
        return ts_fail(TS_ERR_ARGUMENT, "rank is %" PRId64 "; give 0 to %d", rule->rank,
                       TS_MAX_RANK);
    for (int axis = 0; axis < rule->rank; axis++)
        if (rule->shape[axis] < 0 || rule->shape[axis] > TS_MAX_ELEMENTS)
            return ts_fail(TS_ERR_ARGUMENT, "shape[%d] is %" PRId64 "; give 0 to 2^48", axis,
                           rule->shape[axis]);
    return TS_OK;
}

static ts_status check_estimate(const char *name, double value)
{
    if (value >= 0 && value <= LARGEST_ESTIMATE)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "%s is %g; give 0 to %g", name, value, LARGEST_ESTIMATE);
}

static bool is_too_far(int64_t distance)
{
    return distance < -TS_MAX_ELEMENTS || distance > TS_MAX_ELEMENTS;
}

static ts_status check_need(const ts_custom_rule *rule, ts_axis_need need)
{
    if (need.output_axis < 0 || need.output_axis >= rule->rank)
        return ts_fail(TS_ERR_ARGUMENT,
                       "output_axis is %" PRId64 "; give one of the output's %" PRId64
                       " axes, or -1 for the whole input axis",
                       need.output_axis, rule->rank);
    int64_t most = FURTHEST_REACH / ts_max(rule->shape[need.output_axis], 1);
    if (need.stride < 0 || need.stride > most)
        return ts_fail(TS_ERR_ARGUMENT, "stride is %" PRId64 "; give 1 to %" PRId64, need.stride,
                       most);
    if (is_too_far(need.before) || is_too_far(need.after) || need.before + need.after < 0)
        return ts_fail(TS_ERR_ARGUMENT,
                       "before and after are %" PRId64 " and %" PRId64
                       "; keep each within 2^48, and their sum from being negative",
                       need.before, need.after);
    return TS_OK;
}

static ts_status settle_needs(ts_custom_rule *rule, int input, int64_t rank)
{
    for (int axis = 0; axis < TS_MAX_RANK; axis++) {
        ts_axis_need *need = &rule->needs[input][axis];
        if (axis >= rank || need->output_axis == whole_axis.output_axis)
            *need = whole_axis;
        else if (check_need(rule, *need) == TS_OK)
            need->stride = ts_max(need->stride, 1);
        else
            return ts_fail(TS_ERR_ARGUMENT, "needs[%d][%d].%s", input, axis, ts_error_message());
    }
    return TS_OK;
}

static ts_status settle(ts_custom_rule *rule, const ts_shape *inputs, int count)
{
    TS_TRY(check_output(rule));
    TS_TRY(check_estimate("flops_per_element", rule->flops_per_element));
    TS_TRY(check_estimate("outside_bytes_per_element", rule->outside_bytes_per_element));
    for (int i = 0; i < TS_MAX_CUSTOM_INPUTS; i++)
        TS_TRY(settle_needs(rule, i, i < count ? inputs[i].rank : 0));
    return TS_OK;
}

ts_status ts_custom_rule_ask(const ts_custom_op *op, const ts_shape *inputs, int count,
                             ts_custom_rule *out)
{
    ts_tensor tensors[TS_MAX_CUSTOM_INPUTS];
    const ts_tensor *shown[TS_MAX_CUSTOM_INPUTS] = { 0 };
    for (int i = 0; i < count; i++) {
        ts_box whole = ts_box_whole(&inputs[i]);
        tensors[i] = ts_custom_tensor(NULL, TS_FLOAT32, &whole);
        shown[i] = &tensors[i];
    }
    *out = (ts_custom_rule){ .struct_size = sizeof *out };
    for (int i = 0; i < TS_MAX_CUSTOM_INPUTS; i++)
        for (int axis = 0; axis < TS_MAX_RANK; axis++)
            out->needs[i][axis] = whole_axis;

    int result = op->rule(op->user, shown, count, out);
    if (result != 0)
        return ts_fail(TS_ERR_CALLBACK, "the rule callback of \"%s\" returned %d", op->name,
                       result);
    if (settle(out, inputs, count) != TS_OK)
        return ts_fail(TS_ERR_ARGUMENT, "in the rule of \"%s\", %s", op->name, ts_error_message());
    return TS_OK;
}
