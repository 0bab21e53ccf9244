#include "ops/conv/problem.h"

#include "core/integer.h"
#include "ops/conv/conv.h"

ts_conv_problem ts_conv_problem_of(const ts_tile *tile)
{
    const ts_node *node = tile->node;
    const ts_conv_settings *conv = ts_conv_parameters(node);
    const ts_box *image = conv->transposed ? &tile->output : &tile->inputs[TS_CONV_INPUT];
    const ts_box *map = conv->transposed ? &tile->inputs[TS_CONV_INPUT] : &tile->output;
    int64_t per_group = node->output.size[1] / conv->groups;
    int64_t groups = ts_max(ts_span_size(tile->output.span[1]) / ts_max(per_group, 1), 1);

    ts_conv_problem problem = {
        .dtype = tile->dtype,
        .batch = ts_span_size(image->span[0]),
        .groups = groups,
        .image_channels = ts_span_size(image->span[1]) / groups,
        .map_channels = ts_span_size(map->span[1]) / groups,
    };
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        int axis = (int)image->rank - TS_MAX_SPATIAL_AXES + i;
        if (axis < 2) {
            problem.image[i] = problem.map[i] = problem.kernel[i] = 1;
            problem.stride[i] = problem.dilation[i] = 1;
            continue;
        }
        ts_window window = ts_conv_window(node, axis);
        ts_span reach = ts_window_reach(window, map->span[axis]);
        problem.image[i] = ts_span_size(image->span[axis]);
        problem.map[i] = ts_span_size(map->span[axis]);
        problem.kernel[i] = window.size;
        problem.stride[i] = window.stride;
        problem.dilation[i] = window.size > 1 ? window.dilation : 1;
        problem.pad_before[i] = image->span[axis].begin - reach.begin;
        problem.pad_after[i] = reach.end - image->span[axis].end;
    }
    return problem;
}

static ts_shape shape_of(int64_t outer, int64_t channels, const int64_t *space)
{
    return (ts_shape){ 5, { outer, channels, space[0], space[1], space[2] } };
}

ts_shape ts_conv_image_shape(const ts_conv_problem *problem)
{
    return shape_of(problem->batch, problem->groups * problem->image_channels, problem->image);
}

ts_shape ts_conv_map_shape(const ts_conv_problem *problem)
{
    return shape_of(problem->batch, problem->groups * problem->map_channels, problem->map);
}

ts_shape ts_conv_filter_shape(const ts_conv_problem *problem)
{
    return shape_of(problem->groups * problem->map_channels, problem->image_channels,
                    problem->kernel);
}

ts_conv_problem ts_conv_problem_trim(const ts_conv_problem *problem, ts_box *image)
{
    ts_conv_problem trimmed = *problem;
    ts_shape shape = ts_conv_image_shape(problem);
    *image = ts_box_whole(&shape);
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        ts_span *kept = &image->span[2 + i];
        kept->begin = ts_max(-problem->pad_before[i], 0);
        if (problem->pad_after[i] <= -problem->stride[i])
            kept->end += problem->pad_after[i];
        trimmed.image[i] = ts_span_size(*kept);
        trimmed.pad_before[i] = ts_max(problem->pad_before[i], 0);
        trimmed.pad_after[i] = ts_max(problem->pad_after[i], 0);
    }
    return trimmed;
}
