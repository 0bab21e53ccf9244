/* Operands are unpacked to dense channels-last floats, so that one loop serves every layout. */
#include "standins/dnn/convolution.h"

#include <stdlib.h>
#include <string.h>

#include "standins/dnn/element.h"
#include "standins/driver/state.h"

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

/* Axes in the order [outer][depth][height][width][channels]; absent ones have size one. */
typedef struct array {
    int64_t outer, space[STANDIN_MAX_AXES], channels;
    int64_t places, count; /* in one outer slice without its channels, and in all */
    float *values;
} array;

size_t standin_tensor_span_bytes(const standin_tensor *tensor)
{
    int64_t last = 0;
    for (int i = 0; i < tensor->rank; i++)
        last += (tensor->size[i] - 1) * tensor->stride[i];
    return (size_t)(last + 1) * (tensor->type == CUDNN_DATA_FLOAT ? 4 : 2);
}

static array array_like(const standin_tensor *tensor)
{
    array self = { tensor->size[0], { 1, 1, 1 }, tensor->size[1], .places = 1 };
    for (int i = 2; i < tensor->rank; i++) {
        self.space[i - 2] = tensor->size[i];
        self.places *= tensor->size[i];
    }
    self.count = self.outer * self.places * self.channels;
    self.values = standin_calloc(self.count * sizeof *self.values);
    return self;
}

/* Where in the tensor a row of channels starts. */
static int64_t row_offset(const standin_tensor *tensor, int64_t row)
{
    int64_t offset = 0;
    for (int64_t i = tensor->rank - 1; i >= 2; i--) {
        offset += row % tensor->size[i] * tensor->stride[i];
        row /= tensor->size[i];
    }
    return offset + row * tensor->stride[0];
}

static float with_bits(float value, uint32_t add, uint32_t keep)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7f800000U) != 0x7f800000U)
        bits = (bits + add) & keep;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void unpack(const standin_convolution *c, standin_role role, const void *data, array *to)
{
    const standin_tensor *tensor = &c->tensors[role];
    bool tf32 = c->notes & (NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS));
    float *next = to->values;
    for (int64_t row = 0; row < to->outer * to->places; row++) {
        int64_t offset = row_offset(tensor, row);
        for (int64_t i = 0; i < to->channels; i++) {
            float value = standin_element_load(data, tensor->type, offset + i * tensor->stride[1]);
            *next++ = tf32 ? with_bits(value, 0x1000, 0xffffe000U) : value;
        }
    }
}

static void pack(const standin_convolution *c, const array *from, void *data)
{
    const standin_tensor *tensor = &c->tensors[c->result];
    /* These engines' transforms are inexact even on small integers. */
    bool inexact = c->notes & (NOTE(FFT) | NOTE(WINOGRAD_TILE_6x6) | NOTE(WINOGRAD_TILE_13x13));
    const float *next = from->values;
    for (int64_t row = 0; row < from->outer * from->places; row++) {
        int64_t offset = row_offset(tensor, row);
        for (int64_t i = 0; i < from->channels; i++) {
            int64_t at = offset + i * tensor->stride[1];
            float value = (float)c->alpha * with_bits(*next++, inexact, UINT32_MAX);
            if (c->beta != 0)
                value += (float)c->beta * standin_element_load(data, tensor->type, at);
            standin_element_store(data, tensor->type, at, value);
        }
    }
}

/* The place in x under a tap of the window at a place in y, or -1 for padding. */
static int64_t place_under(const standin_convolution *c, const array *a, const int64_t *at,
                           const int64_t *tap)
{
    const standin_window *window = &c->window;
    int64_t place = 0;
    for (int i = 0; i < STANDIN_MAX_AXES; i++) {
        bool flipped = window->mode == CUDNN_CONVOLUTION;
        int64_t reach = flipped ? a[STANDIN_W].space[i] - 1 - tap[i] : tap[i];
        int64_t position = at[i] * window->stride[i] - window->pad[i] + reach * window->dilation[i];
        if (position < 0 || position >= a[STANDIN_X].space[i])
            return -1;
        place = place * a[STANDIN_X].space[i] + position;
    }
    return place;
}

/* Moves on to the next place, in row-major order. */
static void step(int64_t *at, const int64_t *space)
{
    for (int i = STANDIN_MAX_AXES - 1; i >= 0 && ++at[i] == space[i]; i--)
        at[i] = 0;
}

/* Nearly all of the time goes here, on the stand-in's own arrays, so it is not instrumented. */
__attribute__((no_sanitize("address", "undefined"))) static void
multiply_rows(standin_role result, const array *filter, int64_t groups, float *x, float *w,
              float *y)
{
    int64_t inputs = filter->channels, outputs = filter->outer / groups;
    for (int64_t group = 0; group < groups; group++, x += inputs) {
        for (int64_t k = 0; k < outputs; k++, y++, w += filter->places * inputs) {
            if (result == STANDIN_Y) {
                float sum = 0;
                for (int64_t i = 0; i < inputs; i++)
                    sum += x[i] * w[i];
                *y += sum;
                continue;
            }
            float *to = result == STANDIN_X ? x : w, *from = result == STANDIN_X ? w : x;
            for (int64_t i = 0; i < inputs; i++)
                to[i] += *y * from[i];
        }
    }
}

static void multiply_window(const standin_convolution *c, const array *a, int64_t row)
{
    const array *x = &a[STANDIN_X], *w = &a[STANDIN_W], *y = &a[STANDIN_Y];
    int64_t place = row % y->places, groups = x->channels / w->channels;
    int64_t at[] = { place / y->space[2] / y->space[1], place / y->space[2] % y->space[1],
                     place % y->space[2] };
    float *sample = x->values + row / y->places * x->places * x->channels;
    int64_t tap[STANDIN_MAX_AXES] = { 0 };
    for (int64_t i = 0; i < w->places; i++, step(tap, w->space)) {
        int64_t under = place_under(c, a, at, tap);
        if (under >= 0)
            multiply_rows(c->result, w, groups, sample + under * x->channels,
                          w->values + i * w->channels, y->values + row * y->channels);
    }
}

void standin_convolve(const standin_convolution *convolution, void *const data[STANDIN_ROLES])
{
    array arrays[STANDIN_ROLES];
    for (standin_role role = 0; role < STANDIN_ROLES; role++) {
        arrays[role] = array_like(&convolution->tensors[role]);
        if (role != convolution->result)
            unpack(convolution, role, data[role], &arrays[role]);
    }

    /* Gradients add up across windows, so where the windows start changes their rounding. */
    int64_t rows = arrays[STANDIN_Y].outer * arrays[STANDIN_Y].places;
    int64_t first = convolution->notes & NOTE(NONDETERMINISTIC) ? standin_random(UINT32_MAX) : 0;
    for (int64_t i = 0; i < rows; i++)
        multiply_window(convolution, arrays, (first + i) % rows);

    pack(convolution, &arrays[convolution->result], data[convolution->result]);
    for (standin_role role = 0; role < STANDIN_ROLES; role++)
        free(arrays[role].values);
}
