/* Folding the padding's gradient back onto the elements that it repeats. For C and CUDA. */
#ifndef TS_OPS_PAD_FOLD_H
#define TS_OPS_PAD_FOLD_H

#include <tilespill/tensor.h>

#include "ops/pixel/pixel.h"

/* Positions count from the start of the input tile. */
typedef struct ts_pad_fold_axis {
    int64_t first, last;    /* the whole input's edge elements */
    int64_t begin, end;     /* the output tile */
    uint32_t size;          /* of the input tile */
    uint32_t output_stride; /* in pixels */
} ts_pad_fold_axis;

/* A pixel here is a run of the fastest axes on which the two tiles are the same. */
typedef struct ts_pad_fold_args {
    void *input_gradient;
    const void *output_gradient;
    int64_t dtype, reflects;
    ts_pixel_grid grid; /* the input tile, as one row */
    int32_t rank;
    ts_pad_fold_axis axes[TS_MAX_RANK]; /* the fastest first */
} ts_pad_fold_args;

/* How many output positions an input position has, and one of them. */
typedef struct ts_pad_image {
    uint32_t count, at;
} ts_pad_image;

TS_EVERYWHERE ts_pad_image ts_pad_replicas(const ts_pad_fold_axis *axis, int64_t position,
                                           uint32_t which)
{
    int64_t begin = position == axis->first ? axis->begin : position;
    int64_t end = position == axis->last ? axis->end : position + 1;
    begin = begin > axis->begin ? begin : axis->begin;
    end = end < axis->end ? end : axis->end;
    ts_pad_image image = { (uint32_t)(end - begin), (uint32_t)(begin - axis->begin) };
    if (which > 0 && image.count > 1)
        image.at += which % image.count;
    return image;
}

TS_EVERYWHERE ts_pad_image ts_pad_reflections(const ts_pad_fold_axis *axis, int64_t position,
                                              uint32_t which)
{
    int64_t left = 2 * axis->first - position;
    int64_t right = 2 * axis->last - position;
    uint32_t has_left = left < position && left >= axis->begin && left < axis->end;
    uint32_t has_own = position >= axis->begin && position < axis->end;
    uint32_t has_right = right > position && right >= axis->begin && right < axis->end;
    ts_pad_image image = { has_left + has_own + has_right, 0 };
    which = which > 0 && image.count > 1 ? which % image.count : 0;
    int64_t at = which < has_left ? left : which < has_left + has_own ? position : right;
    image.at = (uint32_t)(at - axis->begin);
    return image;
}

/* The same for pixels. Each in the input tile has at least one image; `which` is below the count.
 */
TS_EVERYWHERE ts_pad_image ts_pad_image_of(const ts_pad_fold_args *args, uint32_t pixel,
                                           uint32_t which)
{
    ts_pad_image image = { 1, 0 };
    for (int i = 0; i < args->rank; i++) {
        const ts_pad_fold_axis *axis = &args->axes[i];
        uint32_t position = pixel % axis->size;
        ts_pad_image own = args->reflects ? ts_pad_reflections(axis, position, which)
                                          : ts_pad_replicas(axis, position, which);
        pixel /= axis->size;
        if (own.count > 1)
            which /= own.count;
        image.count *= own.count;
        image.at += own.at * axis->output_stride;
    }
    return image;
}

#endif
