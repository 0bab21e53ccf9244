/* The parts of the CPU's convolution backend. */
#ifndef TS_OPS_CONV_CPU_H
#define TS_OPS_CONV_CPU_H

#include "ops/conv/problem.h"

/* One of our own ways to compute products. What it takes rests on the problem alone, so that
 * results repeat. */
typedef struct ts_conv_cpu_method {
    bool (*takes)(const ts_conv_problem *problem, ts_conv_product product);
    int64_t (*workspace)(const ts_conv_problem *problem, ts_conv_product product, int threads);
    void (*run)(const ts_conv_problem *problem, ts_conv_product product,
                const ts_conv_memory *memory, int threads);
} ts_conv_cpu_method;

/* Every product of a wide 3x3 kernel with no stride, in 4/9 of the multiplications. */
extern const ts_conv_cpu_method ts_conv_cpu_winograd;

/* The map and image products of a wide, strided kernel. On channels-last tiles oneDNN runs them at
 * a quarter to a half of its usual speed, with a workspace larger than the tile. */
extern const ts_conv_cpu_method ts_conv_cpu_strided;

/* The image product for up to four image channels, of which oneDNN fills only as many lanes. */
extern const ts_conv_cpu_method ts_conv_cpu_narrow;

/* Any filter product. oneDNN's own runs at a third of its forward speed on channels-last tiles, and
 * at a twentieth for large depthwise kernels; in three dimensions it wants a workspace many times
 * the tile. */
extern const ts_conv_cpu_method ts_conv_cpu_filter;

/* The map and image products of tiles that cost less to compute than to compile a kernel for, and
 * of those whose padding, stride or dilation could overflow oneDNN's 32-bit offsets. */
extern const ts_conv_cpu_method ts_conv_cpu_direct;

/* Whether each side has at least so many channels, in whole vectors of the widest kind, so that the
 * answer is the same on every processor. */
static inline bool ts_conv_fills_vectors(const ts_conv_problem *p, int64_t fewest)
{
    return p->image_channels >= fewest && p->image_channels % 16 == 0 &&
           p->map_channels >= fewest && p->map_channels % 16 == 0;
}

/* Along one axis, where a tap takes a position of the result: into the image if the result is the
 * map, and otherwise into the map. That may be outside the source. False between strides. */
static inline bool ts_conv_follow_tap(const ts_conv_problem *p, bool to_map, int axis, int64_t at,
                                      int64_t tap, int64_t *out)
{
    int64_t stride = p->stride[axis];
    int64_t shift = tap * p->dilation[axis] - p->pad_before[axis];
    *out = to_map ? at * stride + shift : at - shift;
    if (to_map || stride == 1)
        return true;
    *out /= stride;
    return *out * stride == at - shift;
}

/* The same, but false outside the source too. */
static inline bool ts_conv_tap_lands(const ts_conv_problem *p, bool to_map, int axis, int64_t at,
                                     int64_t tap, int64_t *out)
{
    return ts_conv_follow_tap(p, to_map, axis, at, tap, out) && *out >= 0 &&
           *out < (to_map ? p->image : p->map)[axis];
}

/* The map and image products, by oneDNN. No padding is negative, and an image gets no bias. */
ts_status ts_conv_onednn_workspace(ts_device *device, const ts_conv_problem *problem,
                                   ts_conv_product product, int64_t *bytes);
ts_status ts_conv_onednn_run(ts_device *device, const ts_conv_problem *problem,
                             ts_conv_product product, const ts_conv_memory *memory);

/* For tests: false leaves small tiles to oneDNN. Contexts made before must not be used after. */
void ts_conv_direct_take_small_tiles(bool takes);

#endif
