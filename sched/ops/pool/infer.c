/* Checking a pooling's options, and finding its output's shape. */
#include <inttypes.h>

#include "core/integer.h"
#include "core/text.h"
#include "ops/pixel/grid.h"
#include "ops/pool/pool.h"

static ts_status check_option(const char *name, int index, int64_t value, int64_t least,
                              int64_t most)
{
    if (value >= least && value <= most)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "%s[%d] is %" PRId64 "; give a value from %" PRId64 " to %" PRId64, name, index,
                   value, least, most);
}

static int64_t extent_of(const ts_pool_axis_settings *axis)
{
    return (axis->kernel - 1) * ts_max(axis->dilation, 1) + 1;
}

ts_status ts_pool_check_axis(const ts_pool_axis_settings *axis, int index)
{
    TS_TRY(check_option("kernel", index, axis->kernel, 1, TS_POOL_LONGEST));
    TS_TRY(check_option("stride", index, axis->stride, 0, TS_POOL_LONGEST));
    TS_TRY(check_option("dilation", index, axis->dilation, 0,
                        (TS_POOL_LONGEST - 1) / ts_max(axis->kernel - 1, 1)));
    int64_t most = extent_of(axis) - 1;
    if (check_option("padding_before", index, axis->padding_before, 0, most) != TS_OK ||
        check_option("padding_after", index, axis->padding_after, 0, most) != TS_OK)
        return ts_fail(TS_ERR_ARGUMENT, "%s, so that every window reaches the input",
                       ts_error_message());
    return TS_OK;
}

static ts_status infer_axis(ts_node *node, int axis)
{
    const ts_pool_settings *pool = ts_pool_parameters(node);
    const ts_pool_axis_settings *window = &pool->axes[axis - 2];
    int64_t size = node->inputs[0].size[axis];
    if (size == 0)
        return TS_OK; /* an empty tensor gives an empty result, whatever the padding */

    int64_t padded = size + window->padding_before + window->padding_after;
    int64_t room = padded - extent_of(window);
    int64_t last =
        pool->ceil_mode ? ts_ceil_div(room, window->stride) : ts_floor_div(room, window->stride);
    if (last * window->stride >= size + window->padding_before)
        last--;
    if (last < 0)
        return ts_fail(TS_ERR_ARGUMENT,
                       "on axis %d of %s the kernel spans %" PRId64 " and the padded input only "
                       "%" PRId64 "; add padding, or use a smaller kernel",
                       axis, ts_shape_label(&node->inputs[0]).text, extent_of(window), padded);
    node->output.size[axis] = last + 1;
    return TS_OK;
}

ts_status ts_pool_infer(ts_node *node)
{
    TS_TRY(ts_pixel_check_rank(&node->inputs[0]));
    node->output = node->inputs[0];
    ts_pool_settings *pool = (ts_pool_settings *)node->parameters;
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        ts_pool_axis_settings window = { .kernel = 1 };
        if (2 + i < node->output.rank)
            window = pool->axes[i];
        TS_TRY(ts_pool_check_axis(&window, i));
        window.stride = window.stride ? window.stride : window.kernel;
        window.dilation = ts_max(window.dilation, 1);
        pool->axes[i] = window;
    }
    for (int axis = 2; axis < node->output.rank; axis++)
        TS_TRY(infer_axis(node, axis));
    return TS_OK;
}
