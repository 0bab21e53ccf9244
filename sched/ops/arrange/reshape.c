/* A reshape falls into groups: runs of input axes and of output axes that hold the same elements.
 * A group's first input axis follows its first output axis, and its other input axes are whole. So
 * an input tile holds one unbroken range of each group's row-major order. */
#include <inttypes.h>
#include <string.h>

#include "core/integer.h"
#include "core/text.h"
#include "ops/arrange/arrange.h"
#include "ops/arrange/move.h"
#include "ops/rules.h"

typedef struct run_of_axes {
    int begin, end;
    int64_t inner; /* the elements in one step along the first */
} run_of_axes;

typedef struct group {
    run_of_axes input, output;
} group;

static void extend(run_of_axes *axes, const ts_shape *shape)
{
    axes->inner *= shape->size[axes->end++];
}

/* For a tensor that is not empty. An axis of one that has no partner belongs to no group. */
static int find_groups(const ts_node *node, group out[TS_MAX_RANK])
{
    const ts_shape *input = &node->inputs[0];
    const ts_shape *output = &node->output;
    int count = 0;
    for (int i = 0, o = 0; i < input->rank && o < output->rank;) {
        int64_t from = input->size[i];
        int64_t to = output->size[o];
        if ((from == 1) != (to == 1)) {
            i += from == 1;
            o += to == 1;
            continue;
        }
        group g = { { i, i + 1, 1 }, { o, o + 1, 1 } };
        while (from * g.input.inner != to * g.output.inner)
            if (from * g.input.inner < to * g.output.inner)
                extend(&g.input, input);
            else
                extend(&g.output, output);
        out[count++] = g;
        i = g.input.end;
        o = g.output.end;
    }
    return count;
}

static ts_status infer(ts_node *node)
{
    memcpy(&node->output, node->parameters, sizeof node->output);
    if (ts_shape_volume(&node->output) == ts_shape_volume(&node->inputs[0]))
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the input, %s, cannot take the shape %s; give one of %" PRId64 " elements",
                   ts_shape_label(&node->inputs[0]).text, ts_shape_label(&node->output).text,
                   ts_shape_volume(&node->inputs[0]));
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    ts_box box = ts_box_whole(&node->inputs[input]);
    if (ts_shape_volume(&node->output) == 0)
        return box;
    group groups[TS_MAX_RANK];
    int count = find_groups(node, groups);
    for (const group *g = groups; g < groups + count; g++) {
        ts_span span = output->span[g->output.begin];
        int64_t begin = span.begin * g->output.inner / g->input.inner;
        int64_t end = ts_ceil_div(span.end * g->output.inner, g->input.inner);
        box.span[g->input.begin] = (ts_span){ begin, ts_span_size(span) > 0 ? end : begin };
    }
    return box;
}

/* The stride of these axes of a view taken as one, or 0 if they do not lie in row-major order. */
static int64_t merged_stride(const ts_view *view, run_of_axes axes)
{
    int64_t stride = 0;
    int64_t inner = 1;
    for (int axis = axes.end - 1; axis >= axes.begin; axis--) {
        if (view->shape.size[axis] == 1)
            continue;
        if (inner == 1)
            stride = view->strides[axis];
        else if (view->strides[axis] != stride * inner)
            return 0;
        inner *= view->shape.size[axis];
    }
    return ts_max(stride, 1);
}

static int64_t volume_of(const ts_view *view, run_of_axes axes)
{
    ts_shape part = ts_shape_of(axes.end - axes.begin, view->shape.size + axes.begin);
    return ts_shape_volume(&part);
}

/* The two tiles under one shape. */
typedef struct pairing {
    ts_view input, output;
    int64_t input_offset; /* in elements */
} pairing;

/* Appends a group's axes as `view` has them. On the other side, the group is one axis of `stride`.
 * `whole` is the shape of the view's tensor. Fails if a view cannot have so many axes. */
static bool append_axes(const ts_view *view, const ts_shape *whole, run_of_axes axes,
                        int64_t stride, ts_view *own, ts_view *other)
{
    for (int axis = axes.end - 1; axis >= axes.begin; axis--) {
        int64_t at = own->shape.rank;
        if (view->shape.size[axis] > 1) {
            if (at == TS_MAX_RANK)
                return false;
            own->shape.size[own->shape.rank++] = view->shape.size[axis];
            own->strides[at] = view->strides[axis];
            other->strides[at] = stride;
        }
        stride = ts_saturating_mul(stride, whole->size[axis]);
    }
    other->shape = own->shape;
    return true;
}

/* How far into the input tile's range of a group the output tile starts. */
static int64_t start_of(const ts_tile *tile, const group *g)
{
    int64_t start = 0;
    for (int axis = g->output.begin; axis < g->output.end; axis++)
        start = start * tile->node->output.size[axis] + tile->output.span[axis].begin;
    return start - tile->inputs[0].span[g->input.begin].begin * g->input.inner;
}

static bool pair_group(const ts_tile *tile, const group *g, const ts_view *input,
                       const ts_view *output, pairing *p)
{
    int64_t stride = merged_stride(input, g->input);
    if (stride) {
        p->input_offset += stride * start_of(tile, g);
        return append_axes(output, &tile->node->output, g->output, stride, &p->output, &p->input);
    }
    stride = merged_stride(output, g->output);
    return stride && volume_of(input, g->input) == volume_of(output, g->output) &&
           append_axes(input, &tile->node->inputs[0], g->input, stride, &p->input, &p->output);
}

/* Whether one strided copy joins the tiles. That depends only on their sizes, and always holds for
 * a row-major input. */
static bool pair(const ts_tile *tile, const ts_view *input, const ts_view *output, pairing *out)
{
    *out = (pairing){ .input = { .data = input->data, .dtype = input->dtype },
                      .output = { .data = output->data, .dtype = output->dtype } };
    group groups[TS_MAX_RANK];
    int count = find_groups(tile->node, groups);
    for (int i = 0; i < count; i++)
        if (!pair_group(tile, &groups[i], input, output, out))
            return false;
    return true;
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    (void)device;
    ts_view input = ts_tile_view(NULL, tile->dtype, &tile->inputs[0]);
    ts_view output = ts_tile_view(NULL, tile->dtype, &tile->output);
    pairing p;
    bool direct = pair(tile, &input, &output, &p);
    *bytes = direct ? 0 : ts_box_bytes(&tile->inputs[0], tile->dtype);
    return TS_OK;
}

static ts_status move_paired(ts_stream *stream, const ts_tile *tile, const ts_view *input,
                             pairing *p)
{
    TS_TRY(ts_move_clear_gaps(stream, tile, input));
    p->input.data = (char *)input->data + p->input_offset * (int64_t)ts_dtype_size(input->dtype);
    return ts_move(stream, tile, &p->input, &p->output);
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    ts_view input = ts_move_input(call, 0);
    ts_view output = ts_move_output(call);
    pairing p;
    if (pair(tile, &input, &output, &p))
        return move_paired(stream, tile, &input, &p);

    ts_view row_major =
        ts_view_dense(call->workspace, tile->dtype, &input.shape, TS_CHANNELS_FIRST);
    pair(tile, &row_major, &output, &p);
    if (!tile->gradients)
        TS_TRY(ts_move(stream, tile, &input, &row_major));
    TS_TRY(move_paired(stream, tile, &row_major, &p));
    return tile->gradients ? ts_move(stream, tile, &input, &row_major) : TS_OK;
}

static const ts_kernels kernels = { .workspace = workspace, .run = run };

const ts_op ts_reshape_op = {
    .name = "reshape",
    .rearranges = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = ts_move_flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
