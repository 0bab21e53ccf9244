#include "support/model_deform.h"

#include <math.h>

#include "support/random.h"

enum {
    INPUT,
    OFFSET,
    MASK,
    WEIGHT,
    BIAS,
    OPERANDS
};

/* One input channel at one tap of one output pixel. */
typedef struct sample {
    int64_t image, channel, tap, pixel;
    int64_t at_mask, at_offset[2];
    double position[2];
} sample;

static int64_t pixels_of(const reference_conv *conv)
{
    return conv->output.size[2] * conv->output.size[3];
}

static int64_t taps_of(const reference_conv *conv)
{
    return conv->weight.size[2] * conv->weight.size[3];
}

static sample sample_at(const model_node *node, int64_t index)
{
    const reference_conv *conv = node->settings;
    const test_array *offset = &node->inputs[OFFSET]->value;
    int64_t pixels = pixels_of(conv);
    int64_t taps = taps_of(conv);
    int64_t channels = conv->input.size[1];
    sample s = { .image = index / pixels / taps / channels,
                 .channel = index / pixels / taps % channels,
                 .tap = index / pixels % taps,
                 .pixel = index % pixels };

    int64_t offset_groups = offset->shape.size[1] / taps / 2;
    int64_t plane = (s.image * offset_groups + s.channel * offset_groups / channels) * taps + s.tap;
    int64_t place[] = { s.pixel / conv->output.size[3], s.pixel % conv->output.size[3] };
    int64_t tap[] = { s.tap / conv->weight.size[3], s.tap % conv->weight.size[3] };
    s.at_mask = plane * pixels + s.pixel;
    for (int i = 0; i < 2; i++) {
        const ts_conv_options *o = &conv->options;
        s.at_offset[i] = (2 * plane + i) * pixels + s.pixel;
        s.position[i] =
            (double)(place[i] * o->stride[i] + tap[i] * o->dilation[i] - o->padding_before[i]) +
            offset->values[s.at_offset[i]];
    }
    return s;
}

/* A pixel beside a sample, and the slopes of its weight. */
typedef struct corner {
    int64_t at;
    double weight, slope[2];
} corner;

/* Returns how many are in the image. */
static int corners_of(const reference_conv *conv, const sample *s, corner *out)
{
    const int64_t *size = conv->input.size;
    int count = 0;
    for (int below = 0; below < 2; below++)
        for (int beside = 0; beside < 2; beside++) {
            double y = floor(s->position[0]) + below;
            double x = floor(s->position[1]) + beside;
            if (!(y >= 0 && y < (double)size[2] && x >= 0 && x < (double)size[3]))
                continue;
            double along_y = 1 - fabs(s->position[0] - y);
            double along_x = 1 - fabs(s->position[1] - x);
            out[count++] = (corner){
                ((s->image * size[1] + s->channel) * size[2] + (int64_t)y) * size[3] + (int64_t)x,
                along_y * along_x,
                { below ? along_x : -along_x, beside ? along_y : -along_y },
            };
        }
    return count;
}

static void add_sample(model_node *node, const sample *s, bool backward)
{
    const reference_conv *conv = node->settings;
    model_node *const *in = node->inputs;
    corner corners[4];
    int count = corners_of(conv, s, corners);
    double mask = in[MASK] ? in[MASK]->value.values[s->at_mask] : 1;
    double blend = 0;
    for (int i = 0; i < count; i++)
        blend += corners[i].weight * in[INPUT]->value.values[corners[i].at];

    int64_t inputs = conv->weight.size[1];
    int64_t outputs = conv->weight.size[0] / conv->options.groups;
    double gradient = 0;
    for (int64_t i = 0, o = s->channel / inputs * outputs; i < outputs; i++, o++) {
        int64_t y = (s->image * conv->weight.size[0] + o) * pixels_of(conv) + s->pixel;
        int64_t w = (o * inputs + s->channel % inputs) * taps_of(conv) + s->tap;
        if (backward) {
            gradient += node->gradient.values[y] * in[WEIGHT]->value.values[w];
            in[WEIGHT]->gradient.values[w] += node->gradient.values[y] * mask * blend;
        } else {
            node->value.values[y] += in[WEIGHT]->value.values[w] * mask * blend;
        }
    }
    if (!backward)
        return;

    if (in[MASK])
        in[MASK]->gradient.values[s->at_mask] += gradient * blend;
    for (const corner *c = corners; c < corners + count; c++) {
        in[INPUT]->gradient.values[c->at] += gradient * mask * c->weight;
        for (int i = 0; i < 2; i++)
            in[OFFSET]->gradient.values[s->at_offset[i]] +=
                gradient * mask * c->slope[i] * in[INPUT]->value.values[c->at];
    }
}

static void add_samples(model_node *node, bool backward)
{
    const reference_conv *conv = node->settings;
    int64_t count = conv->input.size[0] * conv->input.size[1] * taps_of(conv) * pixels_of(conv);
    for (int64_t i = 0; i < count; i++) {
        sample s = sample_at(node, i);
        add_sample(node, &s, backward);
    }
}

static int64_t channel_at(const model_node *node, int64_t index)
{
    return index / pixels_of(node->settings) % node->value.shape.size[1];
}

static void forward(const model *m, model_node *node)
{
    (void)m;
    const model_node *bias = node->inputs[BIAS];
    for (int64_t i = 0; i < node->value.count; i++)
        node->value.values[i] = bias ? bias->value.values[channel_at(node, i)] : 0;
    add_samples(node, false);
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    model_node *bias = node->inputs[BIAS];
    for (int64_t i = 0; bias && i < node->value.count; i++)
        bias->gradient.values[channel_at(node, i)] += node->gradient.values[i];
    add_samples(node, true);
}

model_node *model_deform_conv(model *m, reference_conv conv, model_node *input, model_node *offset,
                              model_node *mask, model_node *weight, model_node *bias)
{
    static const model_reference reference = { forward, backward };
    ts_value id = ts_graph_deform_conv(m->graph, input->id, offset->id, model_id(mask), weight->id,
                                       model_id(bias), &conv.options);
    m->measures++;
    return model_add(m, id, &reference, conv.output,
                     (model_node *[]){ input, offset, mask, weight, bias }, OPERANDS, &conv,
                     sizeof conv);
}

model_node *model_deform_conv_layer(model *m, reference_conv conv, model_node *input,
                                    model_node *offset, model_node *mask)
{
    model_node *weight = model_input(m, conv.weight);
    model_node *bias = model_input(m, (ts_shape){ 1, { conv.weight.size[0] } });
    return model_deform_conv(m, conv, input, offset, mask, weight, bias);
}

int64_t model_deform_random_groups(int64_t channels)
{
    int64_t groups = test_one_in(3) ? 1 : test_between(1, test_one_in(4) ? channels : 4);
    while (channels % groups)
        groups--;
    return groups;
}

reference_conv model_deform_random_conv(ts_shape input)
{
    reference_conv conv = { TS_CONV_OPTIONS_INIT, input, { .rank = 4 }, { 0 } };
    ts_conv_options *o = &conv.options;
    do {
        o->groups = model_deform_random_groups(input.size[1]);
        conv.weight.size[0] = o->groups * test_between(1, o->groups > 2 ? 2 : 5);
        conv.weight.size[1] = input.size[1] / o->groups;
        for (int i = 0; i < 2; i++) {
            conv.weight.size[2 + i] = test_between(1, 3);
            o->stride[i] = test_one_in(3) ? test_between(2, 3) : 1;
            o->dilation[i] = test_one_in(4) ? 2 : 1;
            o->padding_before[i] = test_between(0, test_one_in(6) ? 9 : 1);
            o->padding_after[i] = test_between(0, 2);
        }
    } while (!reference_conv_shape(&conv) ||
             ts_shape_volume(&conv.output) > 2 * ts_shape_volume(&input));
    return conv;
}

ts_shape model_deform_mask_shape(const reference_conv *conv, int64_t offset_groups)
{
    ts_shape shape = conv->output;
    shape.size[1] = offset_groups * taps_of(conv);
    return shape;
}

model_node *model_deform_offsets(model *m, const reference_conv *conv, int64_t offset_groups,
                                 int64_t reach, int64_t parts)
{
    model_node *offset = model_input(m, model_deform_mask_shape(conv, 2 * offset_groups));
    for (int64_t i = 0; i < offset->value.count; i++)
        offset->value.values[i] =
            (double)test_between(-reach * parts, reach * parts) / (double)parts;
    test_array_store(&offset->value);
    return offset;
}

/* The offsets are inputs, so rounding cannot move them across a kink. */
model_node *model_random_deform(model *m, model_node *x, bool exact)
{
    if (x->value.shape.rank != 4)
        return NULL;
    reference_conv conv = model_deform_random_conv(x->value.shape);
    int64_t offset_groups = model_deform_random_groups(x->value.shape.size[1]);
    model_node *offset =
        model_deform_offsets(m, &conv, offset_groups, test_between(1, 3), exact ? 1 : 1000);
    model_node *mask =
        test_one_in(2) ? model_input(m, model_deform_mask_shape(&conv, offset_groups)) : NULL;
    return model_deform_conv_layer(m, conv, x, offset, mask);
}
