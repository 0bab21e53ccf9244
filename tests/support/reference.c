#include "support/reference.h"

#include <stddef.h>

bool reference_conv_shape(reference_conv *conv)
{
    const ts_conv_options *o = &conv->options;
    conv->output = conv->input;
    conv->output.size[1] = o->transposed ? conv->weight.size[1] * o->groups : conv->weight.size[0];
    for (int i = 0; i + 2 < conv->input.rank; i++) {
        int64_t size = conv->input.size[2 + i];
        int64_t window = o->dilation[i] * (conv->weight.size[2 + i] - 1) + 1;
        int64_t padding = o->padding_before[i] + o->padding_after[i];
        int64_t *out = &conv->output.size[2 + i];
        if (o->transposed)
            *out = (size - 1) * o->stride[i] + window - padding + o->output_padding[i];
        else
            *out = size + padding < window ? 0 : (size + padding - window) / o->stride[i] + 1;
        if (*out < 1)
            return false;
    }
    return true;
}

static int64_t plane_size(const ts_shape *shape)
{
    int64_t size = 1;
    for (int axis = 2; axis < shape->rank; axis++)
        size *= shape->size[axis];
    return size;
}

/* Where a tap of the window at `place` lands in a plane of `under`, or -1 for padding. */
static int64_t landing(const reference_conv *conv, const ts_shape *over, const ts_shape *under,
                       int64_t place, int64_t tap)
{
    const ts_conv_options *o = &conv->options;
    int64_t index = 0;
    int64_t scale = 1;
    for (int axis = (int)over->rank - 1; axis >= 2; axis--) {
        int64_t at = place % over->size[axis] * o->stride[axis - 2] +
                     tap % conv->weight.size[axis] * o->dilation[axis - 2] -
                     o->padding_before[axis - 2];
        if (at < 0 || at >= under->size[axis])
            return -1;
        index += at * scale;
        scale *= under->size[axis];
        place /= over->size[axis];
        tap /= conv->weight.size[axis];
    }
    return index;
}

/* The arrays of one pass. Those of the other are NULL. */
typedef struct pass {
    const double *input, *weight, *output_gradient;
    double *output, *input_gradient, *weight_gradient;
} pass;

/* One term of the sum: output[y] += input[x] * weight[w]. */
static void term(const pass *p, int64_t x, int64_t w, int64_t y)
{
    if (p->output) {
        p->output[y] += p->input[x] * p->weight[w];
    } else if (p->output_gradient) {
        p->input_gradient[x] += p->output_gradient[y] * p->weight[w];
        p->weight_gradient[w] += p->output_gradient[y] * p->input[x];
    }
}

/* The weight's first axis runs over the channels of the side that has one element for each window.
 */
static void every_term(const reference_conv *conv, const pass *p)
{
    bool transposed = conv->options.transposed;
    const ts_shape *over = transposed ? &conv->input : &conv->output;
    const ts_shape *under = transposed ? &conv->output : &conv->input;
    int64_t places = plane_size(over);
    int64_t positions = plane_size(under);
    int64_t taps = plane_size(&conv->weight);
    int64_t columns = conv->weight.size[1];

    for (int64_t place = 0; place < places; place++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t position = landing(conv, over, under, place, tap);
            for (int64_t plane = 0; position >= 0 && plane < over->size[0] * over->size[1];
                 plane++) {
                int64_t row = plane % over->size[1];
                int64_t group = row / (over->size[1] / conv->options.groups);
                int64_t first = plane / over->size[1] * under->size[1] + group * columns;
                for (int64_t column = 0; column < columns; column++) {
                    int64_t above = plane * places + place;
                    int64_t below = (first + column) * positions + position;
                    term(p, transposed ? above : below, (row * columns + column) * taps + tap,
                         transposed ? below : above);
                }
            }
        }
}

void reference_conv_forward(const reference_conv *conv, const double *input, const double *weight,
                            const double *bias, double *output)
{
    int64_t plane = plane_size(&conv->output);
    for (int64_t i = 0; i < ts_shape_volume(&conv->output); i++)
        output[i] = bias ? bias[i / plane % conv->output.size[1]] : 0;
    every_term(conv, &(pass){ .input = input, .weight = weight, .output = output });
}

void reference_conv_backward(const reference_conv *conv, const double *input, const double *weight,
                             const double *output_gradient, double *input_gradient,
                             double *weight_gradient, double *bias_gradient)
{
    int64_t plane = plane_size(&conv->output);
    for (int64_t i = 0; bias_gradient && i < ts_shape_volume(&conv->output); i++)
        bias_gradient[i / plane % conv->output.size[1]] += output_gradient[i];
    every_term(conv,
               &(pass){ input, weight, output_gradient, NULL, input_gradient, weight_gradient });
}
