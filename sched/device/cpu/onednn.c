#include "device/cpu/onednn.h"

#include <dnnl_debug.h>

#include "core/alloc.h"

ts_status ts_dnnl_check(dnnl_status_t status, const char *doing)
{
    if (status == dnnl_success)
        return TS_OK;
    return ts_fail(status == dnnl_out_of_memory ? TS_ERR_MEMORY : TS_ERR_DEVICE,
                   "oneDNN could not %s (%s)", doing, dnnl_status2str(status));
}

#if DNNL_VERSION_MAJOR >= 3

ts_status ts_dnnl_layout_create(int rank, const dnnl_dim_t *sizes, dnnl_format_tag_t format,
                                ts_dnnl_layout *out)
{
    dnnl_memory_desc_t layout = NULL;
    dnnl_status_t status = dnnl_memory_desc_create_with_tag(&layout, rank, sizes, dnnl_f32, format);
    *out = layout;
    return ts_dnnl_check(status, "describe a tile");
}

void ts_dnnl_layout_destroy(ts_dnnl_layout layout)
{
    if (layout)
        dnnl_memory_desc_destroy((dnnl_memory_desc_t)layout);
}

static dnnl_status_t choose(dnnl_engine_t engine, const ts_dnnl_conv *c,
                            const_dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out)
{
    if (c->backward_data)
        return dnnl_convolution_backward_data_primitive_desc_create(
            out, engine, dnnl_convolution_direct, c->source, c->weights, c->destination, c->strides,
            c->gaps, c->pad_before, c->pad_after, NULL, attributes);
    return dnnl_convolution_forward_primitive_desc_create(
        out, engine, dnnl_forward_training, dnnl_convolution_direct, c->source, c->weights, c->bias,
        c->destination, c->strides, c->gaps, c->pad_before, c->pad_after, attributes);
}

#else

ts_status ts_dnnl_layout_create(int rank, const dnnl_dim_t *sizes, dnnl_format_tag_t format,
                                ts_dnnl_layout *out)
{
    dnnl_memory_desc_t *layout = ts_calloc(1, sizeof *layout);
    *out = layout;
    if (!layout)
        return TS_ERR_MEMORY;
    return ts_dnnl_check(dnnl_memory_desc_init_by_tag(layout, rank, sizes, dnnl_f32, format),
                         "describe a tile");
}

void ts_dnnl_layout_destroy(ts_dnnl_layout layout)
{
    ts_free((void *)layout);
}

static dnnl_status_t choose(dnnl_engine_t engine, const ts_dnnl_conv *c,
                            const_dnnl_primitive_attr_t attributes, dnnl_primitive_desc_t *out)
{
    dnnl_convolution_desc_t conv;
    dnnl_status_t status =
        c->backward_data
            ? dnnl_dilated_convolution_backward_data_desc_init(
                  &conv, dnnl_convolution_direct, c->source, c->weights, c->destination, c->strides,
                  c->gaps, c->pad_before, c->pad_after)
            : dnnl_dilated_convolution_forward_desc_init(
                  &conv, dnnl_forward_training, dnnl_convolution_direct, c->source, c->weights,
                  c->bias, c->destination, c->strides, c->gaps, c->pad_before, c->pad_after);
    if (status != dnnl_success)
        return status;
    return dnnl_primitive_desc_create(out, &conv, attributes, engine, NULL);
}

#endif

ts_status ts_dnnl_conv_choose(dnnl_engine_t engine, const ts_dnnl_conv *conv,
                              dnnl_primitive_desc_t *out)
{
    dnnl_primitive_attr_t attributes = NULL;
    TS_TRY(ts_dnnl_check(dnnl_primitive_attr_create(&attributes), "make attributes"));
    dnnl_status_t status =
        dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    /* The process's default, which is meant for PyTorch, may let it round to bfloat16. */
    if (status == dnnl_success)
        status = dnnl_primitive_attr_set_fpmath_mode(attributes, dnnl_fpmath_mode_strict);
    if (status == dnnl_success)
        status = choose(engine, conv, attributes, out);
    dnnl_primitive_attr_destroy(attributes);
    return ts_dnnl_check(status, "find a convolution kernel for a tile");
}
