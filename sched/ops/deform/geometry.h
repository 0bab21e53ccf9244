/* Where the samples of a tile fall, for the CPU's kernels and the GPU's alike.
 *
 * A *sample* is one tap of one output pixel in one offset group. It blends the four pixels around
 * its point, its *corners*, for each channel of the offset group; corners outside the image are
 * zero. Samples are numbered as the tile's mask is laid out. Rows and columns of the image are
 * global, while images and channels count from the tile's first. */
#ifndef TS_OPS_DEFORM_GEOMETRY_H
#define TS_OPS_DEFORM_GEOMETRY_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define TS_DEFORM_INLINE static __device__ inline
#else
#define TS_DEFORM_INLINE static inline __attribute__((always_inline))
#endif

/* Dense channels-last memory that holds a box of the input or of its gradient. */
typedef struct ts_deform_frame {
    int64_t top, left;
    int32_t rows, columns;
    int32_t first_channel, channels;
} ts_deform_frame;

typedef struct ts_deform_axis {
    int64_t extent; /* of the image */
    int64_t origin; /* the first tap of the tile's first window */
    int32_t stride, dilation;
    uint32_t places, taps;
} ts_deform_axis;

typedef struct ts_deform_geometry {
    ts_deform_axis y, x;
    ts_deform_frame tile;  /* of one image; it may have no rows or columns */
    ts_deform_frame patch; /* the size of what a far sample fetches */
    uint32_t images, offset_groups, taps, samples;
    int32_t group_channels;
    int32_t offset_group_channels;
    int32_t first_offset_channel; /* where the first offset group starts: at or below zero */
    int32_t first_output;         /* among the output channels of the tile's groups */
    int32_t outputs;
} ts_deform_geometry;

/* A sample's number, taken apart. */
typedef struct ts_deform_tap {
    uint32_t pixel, image, row, column;
    uint32_t offset_group, y, x;
} ts_deform_tap;

typedef enum ts_deform_kind {
    TS_DEFORM_OUTSIDE, /* no corner is in the image, or an offset is not finite */
    TS_DEFORM_NEAR,    /* the tile has every corner that is in the image */
    TS_DEFORM_FAR,
} ts_deform_kind;

typedef struct ts_deform_point {
    ts_deform_kind kind;
    int64_t top, left; /* the first corner */
    float down, right; /* from there */
} ts_deform_point;

/* Where a far sample's corners are. */
typedef struct ts_deform_patch {
    ts_deform_frame frame;
    uint32_t image, sample;
} ts_deform_patch;

typedef struct ts_deform_channels {
    int32_t begin, end;
} ts_deform_channels;

/* Sums over a sample's channels of the output's gradient times these terms of its corners, which
 * are a, b in the first row and c, d in the second. Taking the differences first keeps the slopes
 * of a smooth image accurate. */
typedef struct ts_deform_sums {
    float base;  /* a */
    float right; /* b - a */
    float down;  /* c - a */
    float twist; /* (d - c) - (b - a) */
} ts_deform_sums;

typedef struct ts_deform_slopes {
    float y, x, mask;
} ts_deform_slopes;

TS_DEFORM_INLINE ts_deform_tap ts_deform_tap_at(const ts_deform_geometry *g, uint32_t sample)
{
    ts_deform_tap tap;
    tap.x = sample % g->taps % g->x.taps;
    tap.y = sample % g->taps / g->x.taps;
    tap.offset_group = sample / g->taps % g->offset_groups;
    tap.pixel = sample / g->taps / g->offset_groups;
    tap.column = tap.pixel % g->x.places;
    tap.row = tap.pixel / g->x.places % g->y.places;
    tap.image = tap.pixel / g->x.places / g->y.places;
    return tap;
}

/* The first corner on one axis, or a position before the image for an offset too large to convert.
 * The offset is split before it is added, so the fraction is as exact in the last row of a huge
 * image as in the first. */
TS_DEFORM_INLINE int64_t ts_deform_corner_on(const ts_deform_axis *axis, uint32_t place,
                                             uint32_t tap, float offset, float *fraction)
{
    *fraction = 0;
    if (!(offset > -1e18F && offset < 1e18F))
        return -2;
    int64_t whole = (int64_t)offset;
    whole -= (float)whole > offset;
    *fraction = offset - (float)whole;
    return axis->origin + (int64_t)place * axis->stride + (int64_t)tap * axis->dilation + whole;
}

/* Whether `count` positions from `first` hold those of the two corners that are in the image. */
TS_DEFORM_INLINE bool ts_deform_holds(int64_t first, int64_t count, int64_t corner, int64_t extent)
{
    return corner + (corner < 0) >= first && corner + (corner + 1 < extent) < first + count;
}

TS_DEFORM_INLINE ts_deform_point ts_deform_locate(const ts_deform_geometry *g,
                                                  const ts_deform_tap *tap, float y, float x)
{
    ts_deform_point p;
    p.top = ts_deform_corner_on(&g->y, tap->row, tap->y, y, &p.down);
    p.left = ts_deform_corner_on(&g->x, tap->column, tap->x, x, &p.right);
    if (p.top < -1 || p.top >= g->y.extent || p.left < -1 || p.left >= g->x.extent)
        p.kind = TS_DEFORM_OUTSIDE;
    else if (ts_deform_holds(g->tile.top, g->tile.rows, p.top, g->y.extent) &&
             ts_deform_holds(g->tile.left, g->tile.columns, p.left, g->x.extent))
        p.kind = TS_DEFORM_NEAR;
    else
        p.kind = TS_DEFORM_FAR;
    return p;
}

/* The tile's channels that a sample blends. */
TS_DEFORM_INLINE ts_deform_channels ts_deform_channels_of(const ts_deform_geometry *g,
                                                          uint32_t offset_group)
{
    int32_t begin = g->first_offset_channel + (int32_t)offset_group * g->offset_group_channels;
    int32_t end = begin + g->offset_group_channels;
    ts_deform_channels channels = { begin < 0 ? 0 : begin,
                                    end < g->tile.channels ? end : g->tile.channels };
    return channels;
}

/* What to add to an input channel for its output channel, which the tile may not have. It is the
 * same throughout a group. */
TS_DEFORM_INLINE int32_t ts_deform_shift(const ts_deform_geometry *g, const ts_deform_tap *tap,
                                         int32_t group)
{
    return (group * (int32_t)(g->taps - 1) + (int32_t)(tap->y * g->x.taps + tap->x)) *
               g->group_channels -
           g->first_output;
}

TS_DEFORM_INLINE int64_t ts_deform_slide(int64_t first, int64_t count, int64_t extent)
{
    return first < 0 ? 0 : first + count > extent ? extent - count : first;
}

/* The box around a far sample. At a border it slides inward, so that all have one size. */
TS_DEFORM_INLINE ts_deform_frame ts_deform_patch_of(const ts_deform_geometry *g,
                                                    const ts_deform_tap *tap,
                                                    const ts_deform_point *p)
{
    ts_deform_frame patch = g->patch;
    patch.top = ts_deform_slide(p->top, patch.rows, g->y.extent);
    patch.left = ts_deform_slide(p->left, patch.columns, g->x.extent);
    patch.first_channel = (int32_t)ts_deform_slide(
        ts_deform_channels_of(g, tap->offset_group).begin, patch.channels, g->tile.channels);
    return patch;
}

TS_DEFORM_INLINE int64_t ts_deform_frame_size(const ts_deform_frame *frame)
{
    return (int64_t)frame->rows * frame->columns * frame->channels;
}

/* Where the pixel of corner 0 to 3 starts in a frame, or -1 if the frame does not have it. */
TS_DEFORM_INLINE int32_t ts_deform_corner_at(const ts_deform_frame *frame, const ts_deform_point *p,
                                             int corner)
{
    uint64_t row = (uint64_t)(p->top + corner / 2 - frame->top);
    uint64_t column = (uint64_t)(p->left + corner % 2 - frame->left);
    if (row >= (uint64_t)frame->rows || column >= (uint64_t)frame->columns)
        return -1;
    return ((int32_t)row * frame->columns + (int32_t)column) * frame->channels;
}

TS_DEFORM_INLINE float ts_deform_weight(const ts_deform_point *p, int corner)
{
    return (corner / 2 ? p->down : 1 - p->down) * (corner % 2 ? p->right : 1 - p->right);
}

TS_DEFORM_INLINE void ts_deform_add_terms(ts_deform_sums *sums, float gradient, float a, float b,
                                          float c, float d)
{
    sums->base += gradient * a;
    sums->right += gradient * (b - a);
    sums->down += gradient * (c - a);
    sums->twist += gradient * ((d - c) - (b - a));
}

TS_DEFORM_INLINE int64_t ts_deform_band_top(const ts_deform_geometry *g, int64_t index,
                                            int64_t count)
{
    int64_t bottom = g->tile.top + g->tile.rows;
    int64_t row = g->y.origin + (int64_t)(g->y.taps / 2) * g->y.dilation +
                  g->y.places * index / count * g->y.stride;
    if (index == count || (index > 0 && row > bottom))
        return bottom;
    return index == 0 || row < g->tile.top ? g->tile.top : row;
}

/* Band `index` of the tile's rows, cut so that about as many samples land in each of `count`. */
TS_DEFORM_INLINE ts_deform_frame ts_deform_band(const ts_deform_geometry *g, int64_t index,
                                                int64_t count)
{
    ts_deform_frame band = g->tile;
    band.top = ts_deform_band_top(g, index, count);
    band.rows = (int32_t)(ts_deform_band_top(g, index + 1, count) - band.top);
    return band;
}

/* Where a band starts in the tile's memory. */
TS_DEFORM_INLINE int64_t ts_deform_band_at(const ts_deform_geometry *g, int64_t image,
                                           const ts_deform_frame *band)
{
    return (image * g->tile.rows + (band->top - g->tile.top)) * g->tile.columns * g->tile.channels;
}

TS_DEFORM_INLINE bool ts_deform_lands_in(const ts_deform_frame *band, int64_t top)
{
    return top + 1 >= band->top && top < band->top + band->rows;
}

/* On a whole position, where the blend has a kink, these are the slopes toward the next one. */
TS_DEFORM_INLINE ts_deform_slopes ts_deform_slopes_of(const ts_deform_point *p,
                                                      const ts_deform_sums *sums, float mask)
{
    float y = sums->down + p->right * sums->twist;
    float x = sums->right + p->down * sums->twist;
    ts_deform_slopes slopes = { mask * y, mask * x,
                                sums->base + p->right * sums->right + p->down * y };
    return slopes;
}

#endif
