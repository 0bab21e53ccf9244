/* What the CPU does for one sample, in vectors along its channels. All of it is inlined into the
 * loops of cpu.c, which are compiled for each instruction set. */
#ifndef TS_OPS_DEFORM_CPU_SAMPLE_H
#define TS_OPS_DEFORM_CPU_SAMPLE_H

#include <string.h>

#include "ops/deform/deform.h"

#define LANES 8
#define UNROLL _Pragma("GCC unroll 4")

typedef float vector
    __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

/* A tile's operands. Those that the pass does not use are NULL. */
typedef struct pass {
    ts_deform_geometry g;
    const float *input, *offset, *mask, *output_gradient;
    float *output, *input_gradient, *offset_gradient, *mask_gradient;
    const float *zeros; /* a pixel outside the image */
} pass;

typedef struct sample {
    uint32_t number;
    ts_deform_tap tap;
    ts_deform_point point;
} sample;

/* Channels of a sample that lie side by side in the output too. */
typedef struct stretch {
    int32_t channel, count;
    int64_t output;
} stretch;

TS_DEFORM_INLINE ts_deform_channels groups_of(const pass *p, const sample *s)
{
    if (p->g.tile.channels == p->g.group_channels)
        return (ts_deform_channels){ 0, 1 };
    ts_deform_channels channels = ts_deform_channels_of(&p->g, s->tap.offset_group);
    return (ts_deform_channels){ channels.begin / p->g.group_channels,
                                 (channels.end - 1) / p->g.group_channels + 1 };
}

/* Its count is at or below zero where a cut of the output's channels has left nothing. */
TS_DEFORM_INLINE stretch stretch_of(const pass *p, const sample *s, int32_t group)
{
    const ts_deform_geometry *g = &p->g;
    ts_deform_channels channels = ts_deform_channels_of(g, s->tap.offset_group);
    int64_t shift = ts_deform_shift(g, &s->tap, group);
    int64_t begin = ts_max(ts_max(channels.begin, group * g->group_channels), -shift);
    int64_t end = ts_min(ts_min(channels.end, (group + 1) * g->group_channels), g->outputs - shift);
    return (stretch){ (int32_t)begin, (int32_t)(end - begin),
                      (int64_t)s->tap.pixel * g->outputs + begin + shift };
}

TS_DEFORM_INLINE float mask_of(const pass *p, const sample *s)
{
    return p->mask ? p->mask[s->number] : 1;
}

TS_DEFORM_INLINE const float *corner_of(const pass *p, const sample *s,
                                        const ts_deform_frame *frame, const float *data, int corner,
                                        int32_t channel)
{
    int32_t at = ts_deform_corner_at(frame, &s->point, corner);
    return at < 0 ? p->zeros : data + at + (channel - frame->first_channel);
}

/* `data` is the memory of `frame`, here and below. */
TS_DEFORM_INLINE void blend(const pass *p, const sample *s, const ts_deform_frame *frame,
                            const float *data)
{
    float w[4];
    UNROLL
    for (int corner = 0; corner < 4; corner++)
        w[corner] = mask_of(p, s) * ts_deform_weight(&s->point, corner);

    ts_deform_channels groups = groups_of(p, s);
    for (int32_t group = groups.begin; group < groups.end; group++) {
        stretch run = stretch_of(p, s, group);
        if (run.count <= 0)
            continue;
        const float *a = corner_of(p, s, frame, data, 0, run.channel);
        const float *b = corner_of(p, s, frame, data, 1, run.channel);
        const float *c = corner_of(p, s, frame, data, 2, run.channel);
        const float *d = corner_of(p, s, frame, data, 3, run.channel);
        float *to = p->output + run.output;
        int64_t i = 0;
        for (; i + LANES <= run.count; i += LANES)
            *(vector *)(to + i) =
                (w[0] * *(const vector *)(a + i) + w[1] * *(const vector *)(b + i)) +
                (w[2] * *(const vector *)(c + i) + w[3] * *(const vector *)(d + i));
        for (; i < run.count; i++)
            to[i] = (w[0] * a[i] + w[1] * b[i]) + (w[2] * c[i] + w[3] * d[i]);
    }
}

TS_DEFORM_INLINE float total_of(const vector *v)
{
    return (((*v)[0] + (*v)[4]) + ((*v)[2] + (*v)[6])) +
           (((*v)[1] + (*v)[5]) + ((*v)[3] + (*v)[7]));
}

TS_DEFORM_INLINE void add_terms(const float *const corners[4], const float *gradient, int64_t count,
                                ts_deform_sums *sums)
{
    int64_t i = 0;
    if (count >= LANES) {
        vector base = { 0 }, right = { 0 }, down = { 0 }, twist = { 0 };
        for (; i + LANES <= count; i += LANES) {
            vector a = *(const vector *)(corners[0] + i), b = *(const vector *)(corners[1] + i);
            vector c = *(const vector *)(corners[2] + i), d = *(const vector *)(corners[3] + i);
            vector scale = *(const vector *)(gradient + i);
            base += scale * a;
            right += scale * (b - a);
            down += scale * (c - a);
            twist += scale * ((d - c) - (b - a));
        }
        sums->base += total_of(&base);
        sums->right += total_of(&right);
        sums->down += total_of(&down);
        sums->twist += total_of(&twist);
    }
    for (; i < count; i++)
        ts_deform_add_terms(sums, gradient[i], corners[0][i], corners[1][i], corners[2][i],
                            corners[3][i]);
}

TS_DEFORM_INLINE void store_slopes(const pass *p, const sample *s, ts_deform_slopes slopes)
{
    if (p->offset_gradient) {
        p->offset_gradient[2 * (int64_t)s->number] = slopes.y;
        p->offset_gradient[2 * (int64_t)s->number + 1] = slopes.x;
    }
    if (p->mask_gradient)
        p->mask_gradient[s->number] = slopes.mask;
}

TS_DEFORM_INLINE void differentiate(const pass *p, const sample *s, const ts_deform_frame *frame,
                                    const float *data)
{
    ts_deform_sums sums = { 0 };
    ts_deform_channels groups = groups_of(p, s);
    for (int32_t group = groups.begin; group < groups.end; group++) {
        stretch run = stretch_of(p, s, group);
        if (run.count <= 0)
            continue;
        const float *corners[4];
        UNROLL
        for (int corner = 0; corner < 4; corner++)
            corners[corner] = corner_of(p, s, frame, data, corner, run.channel);
        add_terms(corners, p->output_gradient + run.output, run.count, &sums);
    }
    store_slopes(p, s, ts_deform_slopes_of(&s->point, &sums, mask_of(p, s)));
}

/* Adds the sample's gradient to those of its corners that the frame has. */
TS_DEFORM_INLINE void scatter(const pass *p, const sample *s, const ts_deform_frame *frame,
                              float *data)
{
    ts_deform_channels groups = groups_of(p, s);
    for (int32_t group = groups.begin; group < groups.end; group++) {
        stretch run = stretch_of(p, s, group);
        UNROLL
        for (int corner = 0; corner < 4; corner++) {
            int32_t at = ts_deform_corner_at(frame, &s->point, corner);
            if (at < 0 || run.count <= 0)
                continue;
            float weight = mask_of(p, s) * ts_deform_weight(&s->point, corner);
            const float *from = p->output_gradient + run.output;
            float *to = data + at + (run.channel - frame->first_channel);
            int64_t i = 0;
            for (; i + LANES <= run.count; i += LANES)
                *(vector *)(to + i) += weight * *(const vector *)(from + i);
            for (; i < run.count; i++)
                to[i] += weight * from[i];
        }
    }
}

#endif
