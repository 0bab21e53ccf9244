#include <tilespill/deform.h>

#include <string.h>

#include "api/layer.h"
#include "core/growable.h"
#include "core/text.h"
#include "ops/deform/deform.h"
#include "ops/linear/linear.h"

/* For a plan that is made before the offsets have been measured. */
#define FIRST_HALO 4

/* The first three are those of the sampling. */
enum {
    WEIGHT = TS_DEFORM_MASK + 1,
    BIAS,
    OPERANDS
};

/* The convolution that offsets of zero would give, which checks the options and the weight. */
static ts_status infer_plain(const ts_layer_call *call, ts_node *conv)
{
    *conv = (ts_node){ .input_count = 2,
                       .inputs = { ts_layer_shape(call, call->inputs[TS_DEFORM_INPUT]),
                                   ts_layer_shape(call, call->inputs[WEIGHT]) } };
    if (conv->inputs[TS_CONV_INPUT].rank != 4 || conv->inputs[TS_CONV_WEIGHT].rank != 4)
        return ts_fail(TS_ERR_ARGUMENT,
                       "input %s and weight %s need four axes each: [batch, channels, height, "
                       "width] and [out, in / groups, kernel height, kernel width]",
                       ts_shape_label(&conv->inputs[TS_CONV_INPUT]).text,
                       ts_shape_label(&conv->inputs[TS_CONV_WEIGHT]).text);
    memcpy(conv->parameters, call->settings, sizeof(ts_conv_settings));
    return ts_conv_infer(conv);
}

static ts_status measure_halo(const ts_layer_call *call, const ts_node *conv, int64_t *halo)
{
    const int64_t *offset = &call->inputs[TS_DEFORM_OFFSET];
    const ts_conv_settings *settings = ts_conv_parameters(conv);
    /* An offset of more than this leaves the image from every tap. */
    int64_t across = 0;
    for (int i = 0; i < 2; i++)
        across =
            ts_max(across, conv->inputs[TS_CONV_INPUT].size[2 + i] +
                               ts_max(settings->padding_before[i], settings->padding_after[i]));

    ts_deform_reach_settings reach = { ts_min(across, TS_DEFORM_LARGEST_HALO) };
    int64_t counts;
    TS_TRY(ts_dag_apply(call->dag, &ts_deform_reach_op, &reach, sizeof reach, offset, 1, &counts));
    return ts_layer_measure(call, counts, ts_deform_judge_halo, halo);
}

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    ts_node conv;
    TS_TRY(infer_plain(call, &conv));
    ts_deform_settings deform = {
        .window = { ts_conv_window(&conv, 2), ts_conv_window(&conv, 3) },
        .places = { conv.output.size[2], conv.output.size[3] },
        .groups = ts_conv_parameters(&conv)->groups,
        .halo = FIRST_HALO,
    };
    TS_TRY(measure_halo(call, &conv, &deform.halo));

    int64_t operands[] = { TS_ABSENT, call->inputs[WEIGHT], call->inputs[BIAS] };
    TS_TRY(ts_dag_apply(call->dag, &ts_deform_sample_op, &deform, sizeof deform, call->inputs,
                        call->inputs[TS_DEFORM_MASK] == TS_ABSENT ? 2 : 3,
                        &operands[TS_CONV_INPUT]));
    ts_linear_settings linear = { deform.groups };
    return ts_dag_apply(call->dag, &ts_linear_op, &linear, sizeof linear, operands,
                        call->inputs[BIAS] == TS_ABSENT ? 2 : 3, out);
}

ts_value ts_graph_deform_conv(ts_graph *graph, ts_value input, ts_value offset, ts_value mask,
                              ts_value weight, ts_value bias, const ts_conv_options *options)
{
    static const ts_layer_kind kind = { "deform_conv", TS_INPUT(TS_DEFORM_MASK) | TS_INPUT(BIAS),
                                        lower };
    ts_conv_options ours = { 0 };
    ts_status checked = ts_growable_read("options", options, &ours, sizeof ours);
    if (checked == TS_OK && ours.transposed)
        checked =
            ts_fail(TS_ERR_ARGUMENT, "options.transposed is set, and a deformable convolution "
                                     "cannot be transposed; leave it at 0");
    ts_conv_settings settings = ts_conv_settings_of(&ours);
    return ts_graph_add_layer(graph, &kind, checked,
                              (ts_value[]){ input, offset, mask, weight, bias }, OPERANDS,
                              &settings, sizeof settings);
}
