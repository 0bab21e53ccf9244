#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "ops/custom/custom.h"
#include "ops/rules.h"
#include "ops/window.h"

#define WINDOW_CODE 16
#define ALL_INPUTS (TS_INPUT(TS_MAX_INPUTS) - 1)

/* More than any budget, and small enough for a stage to add up. */
#define MOST_OUTSIDE_BYTES 0x1p52

_Static_assert(TS_MAX_CUSTOM_INPUTS == TS_MAX_INPUTS, "a node has room for every input");
_Static_assert(sizeof(ts_custom_node) == TS_PARAMETER_WORDS * sizeof(int64_t),
               "the parameters fill a node, with no padding");

/* Returns the window's index, having added it if it is new, or -1 if there is no room for it. */
static int place_window(ts_custom_needs *needs, ts_axis_need need)
{
    ts_custom_window window = { (int32_t)need.stride, (int32_t)need.before, (int32_t)need.after };
    if (window.stride != need.stride || window.before != need.before || window.after != need.after)
        return -1;
    for (int i = 0; i < TS_CUSTOM_WINDOWS; i++) {
        if (needs->windows[i].stride == 0)
            needs->windows[i] = window;
        if (memcmp(&needs->windows[i], &window, sizeof window) == 0)
            return i;
    }
    return -1;
}

static bool pack(const ts_custom_rule *rule, ts_custom_needs *out)
{
    memset(out, 0, sizeof *out);
    for (int input = 0; input < TS_MAX_INPUTS; input++) {
        for (int axis = 0; axis < TS_MAX_RANK; axis++) {
            ts_axis_need need = rule->needs[input][axis];
            out->codes[input][axis] = (uint8_t)(need.output_axis + 1);
            if (need.stride <= 1 && need.before == 0 && need.after == 0)
                continue;
            int window = place_window(out, need);
            if (window < 0)
                return false;
            out->codes[input][axis] += WINDOW_CODE * (window + 1);
        }
    }
    return true;
}

static ts_axis_need unpack(const ts_custom_node *custom, int input, int axis)
{
    if (custom->is_kept)
        return custom->needs.kept.rule->needs[input][axis];
    int code = custom->needs.codes[input][axis];
    ts_custom_window window = code < WINDOW_CODE ? (ts_custom_window){ .stride = 1 }
                                                 : custom->needs.windows[code / WINDOW_CODE - 1];
    return (ts_axis_need){ code % WINDOW_CODE - 1, window.stride, window.before, window.after };
}

bool ts_custom_rule_fits(const ts_custom_rule *rule)
{
    ts_custom_needs needs;
    return pack(rule, &needs);
}

static ts_status infer(ts_node *node)
{
    static atomic_uint_least64_t serial;
    ts_custom_request request = *(const ts_custom_request *)node->parameters;
    const ts_custom_rule *rule = request.rule;
    ts_custom_node custom = { .callbacks = *request.callbacks,
                              .flops_per_element = rule->flops_per_element,
                              .outside_bytes_per_element = rule->outside_bytes_per_element };
    for (int axis = 0; axis < rule->rank; axis++)
        custom.uncut |= rule->uncut[axis] ? 1U << axis : 0;
    custom.is_kept = !pack(rule, &custom.needs);
    if (custom.is_kept) {
        custom.needs.kept.rule = rule;
        custom.needs.kept.serial = ++serial;
    }

    memcpy(node->parameters, &custom, sizeof custom);
    node->output = ts_shape_of(rule->rank, rule->shape);
    node->weights = (int64_t)request.parameters;
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    ts_box box = ts_box_whole(&node->inputs[input]);
    for (int axis = 0; axis < box.rank; axis++) {
        ts_axis_need need = unpack(ts_custom_node_of(node), input, axis);
        if (need.output_axis < 0)
            continue;
        ts_window window = { need.before + 1 + need.after, need.stride, 1, need.before };
        box.span[axis] =
            ts_window_needs(window, output->span[need.output_axis], box.span[axis].end);
    }
    return box;
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)gradients;
    return ts_node_inputs(node);
}

/* Whatever the estimate, a callback touches each element that it is given. */
static double flops(const ts_tile *tile)
{
    double per_element = ts_custom_node_of(tile->node)->flops_per_element;
    double total = (1 + per_element) * (double)ts_box_volume(&tile->output);
    for (int i = 0; i < tile->node->input_count; i++)
        total += (double)ts_box_volume(&tile->inputs[i]);
    return tile->gradients ? 2 * total : total;
}

static int64_t grain(const ts_node *node, int axis)
{
    return ts_custom_node_of(node)->uncut >> axis & 1 ? TS_GRAIN_WHOLE : 1;
}

static int64_t outside_bytes(const ts_tile *tile)
{
    double per_element = ts_custom_node_of(tile->node)->outside_bytes_per_element;
    double bytes = per_element * (double)ts_box_volume(&tile->output);
    return (int64_t)(bytes < MOST_OUTSIDE_BYTES ? ceil(bytes) : MOST_OUTSIDE_BYTES);
}

static const char *label(const ts_node *node)
{
    return ts_custom_node_of(node)->callbacks.name;
}

#define CUSTOM_OP(constant_inputs)                                                               \
    {                                                                                            \
        .name = "custom", .constants = (constant_inputs), .rearranges = true, .on_caller = true, \
        .infer = infer, .needs = needs, .backward_reads = backward_reads, .flops = flops,        \
        .grain = grain, .outside_bytes = outside_bytes, .label = label,                          \
        .kernels = TS_ON_ANY_DEVICE(ts_custom_kernels),                                          \
    }

const ts_op ts_custom_differentiable_op = CUSTOM_OP(0);
const ts_op ts_custom_constant_op = CUSTOM_OP(ALL_INPUTS);
