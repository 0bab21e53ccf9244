/* Where an output position reads, and the arguments of a resize's kernels. For C and CUDA. */
#ifndef TS_OPS_RESIZE_SOURCE_H
#define TS_OPS_RESIZE_SOURCE_H

#include "ops/pixel/pixel.h"

typedef enum ts_resize_formula {
    TS_RESIZE_BY_COPY,
    TS_RESIZE_BY_DOUBLING,
    TS_RESIZE_BY_FLOOR,
    TS_RESIZE_BY_CENTRES,
    TS_RESIZE_BY_CORNERS,
} ts_resize_formula;

/* One axis of the whole tensors. */
typedef struct ts_resize_map {
    int64_t last;    /* the input's last position */
    int32_t formula; /* a ts_resize_formula */
    float step;      /* along the input, for each output */
} ts_resize_map;

/* The value is (1 - weight) * input[low] + weight * input[low + 1]. A weight of zero means that
 * the second is not read. */
typedef struct ts_resize_source {
    int64_t low;
    float weight;
} ts_resize_source;

/* PyTorch's formulas, in its float32. Positions never go back as the output's advance. */
TS_EVERYWHERE ts_resize_source ts_resize_source_of(const ts_resize_map *map, int64_t output)
{
    ts_resize_source source = { map->formula == TS_RESIZE_BY_DOUBLING ? output / 2 : output, 0 };
    if (map->formula == TS_RESIZE_BY_COPY || map->formula == TS_RESIZE_BY_DOUBLING)
        return source;

    /* Products of two floats are exact in double, so the host and a GPU get the same bits whether
     * or not they fuse a multiply and an add. */
    float half = map->formula == TS_RESIZE_BY_CENTRES ? 0.5F : 0;
    float position = (float)((double)map->step * ((float)output + half) - half);
    position = position > 0 ? position : 0;
    source.low = (int64_t)position;
    if (source.low >= map->last)
        source.low = map->last;
    else if (map->formula != TS_RESIZE_BY_FLOOR)
        source.weight = position - (float)source.low;
    return source;
}

/* A source within the input tile. */
typedef struct ts_resize_tap {
    uint32_t low;
    float weight;
} ts_resize_tap;

/* One axis of a tile, with its tables in the workspace. */
typedef struct ts_resize_axis {
    ts_resize_map map;
    int64_t input_begin, output_begin;
    uint32_t input, output; /* the tiles' sizes */
    ts_resize_tap *taps;    /* for each output */
    /* For each input and one more, the first output whose `low` is not below it. NULL in the
     * forward pass. */
    uint32_t *firsts;
} ts_resize_axis;

typedef struct ts_resize_args {
    const void *from; /* the input, or the output's gradient */
    void *to;         /* the output, or the input's gradient */
    int32_t dtype, linear;
    ts_pixel_grid input, output;
    ts_resize_axis z, y, x;
} ts_resize_args;

/* Fills one output's share of the tables. */
TS_EVERYWHERE void ts_resize_tabulate(const ts_resize_axis *axis, uint32_t output)
{
    int64_t global = axis->output_begin + output;
    ts_resize_source source = ts_resize_source_of(&axis->map, global);
    ts_resize_tap tap = { (uint32_t)(source.low - axis->input_begin), source.weight };
    axis->taps[output] = tap;
    if (!axis->firsts)
        return;
    int64_t done =
        output ? ts_resize_source_of(&axis->map, global - 1).low - axis->input_begin : -1;
    for (int64_t i = done + 1; i <= tap.low; i++)
        axis->firsts[i] = output;
    if (output + 1 == axis->output)
        for (uint32_t i = tap.low + 1; i <= axis->input; i++)
            axis->firsts[i] = axis->output;
}

typedef struct ts_resize_range {
    uint32_t begin, end;
} ts_resize_range;

/* The inputs that an output reads. */
TS_EVERYWHERE ts_resize_range ts_resize_inputs(ts_resize_tap tap)
{
    ts_resize_range inputs = { tap.low, tap.low + (tap.weight > 0 ? 2 : 1) };
    return inputs;
}

/* The outputs that may read an input. The weight is zero for those that do not. */
TS_EVERYWHERE ts_resize_range ts_resize_outputs(const ts_resize_args *args,
                                                const ts_resize_axis *axis, uint32_t input)
{
    ts_resize_range outputs = { axis->firsts[args->linear && input > 0 ? input - 1 : input],
                                axis->firsts[input + 1] };
    return outputs;
}

TS_EVERYWHERE float ts_resize_weight(ts_resize_tap tap, uint32_t input)
{
    return input == tap.low ? 1 - tap.weight : tap.weight;
}

#endif
