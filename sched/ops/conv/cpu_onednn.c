/* The map and image products as oneDNN primitives, cached by problem. */
#include <string.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "device/cpu/cpu.h"
#include "device/cpu/onednn.h"
#include "ops/conv/cpu.h"

/* To choose and compile a kernel, oneDNN may take 2 KiB for each pixel of a row, outside any
 * budget. */
#define LONGEST_ROW (1 << 16)

enum {
    IMAGE,
    MAP,
    FILTER,
    BIAS,
    SCRATCH,
    OPERANDS
};

/* How oneDNN names each operand: forward, then backward. */
static const struct {
    int argument;
    dnnl_query_t query;
} roles[2][OPERANDS] = {
    { { DNNL_ARG_SRC, dnnl_query_src_md },
      { DNNL_ARG_DST, dnnl_query_dst_md },
      { DNNL_ARG_WEIGHTS, dnnl_query_weights_md },
      { DNNL_ARG_BIAS, dnnl_query_undef },
      { DNNL_ARG_SCRATCHPAD, dnnl_query_scratchpad_md } },
    { { DNNL_ARG_DIFF_SRC, dnnl_query_diff_src_md },
      { DNNL_ARG_DIFF_DST, dnnl_query_diff_dst_md },
      { DNNL_ARG_WEIGHTS, dnnl_query_weights_md },
      { DNNL_ARG_BIAS, dnnl_query_undef },
      { DNNL_ARG_SCRATCHPAD, dnnl_query_scratchpad_md } },
};

/* Where the primitive wants another layout than the tile's, its copy lies in the workspace. */
typedef struct operand {
    ts_dnnl_layout tile_layout;
    ts_dnnl_layout layout; /* the primitive's; borrowed */
    int64_t offset;        /* in the workspace, or -1 */
    dnnl_memory_t tile_memory, memory;
    dnnl_primitive_t reorder;
} operand;

typedef struct kernel {
    bool backward;
    dnnl_primitive_desc_t choice;
    dnnl_primitive_t primitive; /* compiled on first use, since planning only asks for sizes */
    operand operands[OPERANDS];
    int64_t workspace_bytes;
} kernel;

static void release_compiled(kernel *k)
{
    for (operand *o = k->operands; o < k->operands + OPERANDS; o++) {
        TS_DNNL_RELEASE(primitive, o->reorder);
        TS_DNNL_RELEASE(memory, o->memory);
        TS_DNNL_RELEASE(memory, o->tile_memory);
    }
    TS_DNNL_RELEASE(primitive, k->primitive);
}

static void destroy(void *value)
{
    kernel *k = value;
    release_compiled(k);
    for (int i = 0; i < OPERANDS; i++)
        ts_dnnl_layout_destroy(k->operands[i].tile_layout);
    TS_DNNL_RELEASE(primitive_desc, k->choice);
    ts_free(k);
}

/* More of oneDNN's fast kernels take two axes than three, so a leading axis of one is dropped. */
static int first_axis(const ts_conv_problem *p)
{
    return p->image[0] == 1 && p->map[0] == 1 && p->kernel[0] == 1 && p->pad_before[0] == 0;
}

static ts_status describe(const ts_conv_problem *p, int which, bool any, ts_dnnl_layout *out)
{
    dnnl_dims_t sizes = { p->groups * p->map_channels };
    if (which == BIAS)
        return ts_dnnl_layout_create(1, sizes, dnnl_x, out);

    bool flat = first_axis(p);
    bool grouped = which == FILTER && p->groups > 1;
    int rank = 0;
    if (grouped)
        sizes[rank++] = p->groups;
    sizes[rank++] = which == FILTER ? p->map_channels : p->batch;
    sizes[rank++] =
        (which == FILTER ? 1 : p->groups) * (which == MAP ? p->map_channels : p->image_channels);
    const int64_t *space[] = { [IMAGE] = p->image, [MAP] = p->map, [FILTER] = p->kernel };
    for (int i = flat; i < TS_MAX_SPATIAL_AXES; i++)
        sizes[rank++] = space[which][i];

    static const dnnl_format_tag_t channels_last[2][2] = { { dnnl_ndhwc, dnnl_nhwc },
                                                           { dnnl_godhwi, dnnl_gohwi } };
    return ts_dnnl_layout_create(rank, sizes,
                                 any ? dnnl_format_tag_any : channels_last[grouped][flat], out);
}

/* oneDNN picks the layout of the filter, and with `any_layout` those of the image and map too. */
static ts_status choose(dnnl_engine_t engine, const ts_conv_problem *p, bool any_layout, kernel *k)
{
    ts_dnnl_conv conv = { .backward_data = k->backward, .bias = k->operands[BIAS].tile_layout };
    for (int i = first_axis(p), axis = 0; i < TS_MAX_SPATIAL_AXES; i++, axis++) {
        conv.strides[axis] = p->stride[i];
        conv.gaps[axis] = p->dilation[i] - 1;
        conv.pad_before[axis] = p->pad_before[i];
        conv.pad_after[axis] = p->pad_after[i];
    }
    TS_DNNL_RELEASE(primitive_desc, k->choice);

    ts_status status = describe(p, IMAGE, any_layout, &conv.source);
    if (status == TS_OK)
        status = describe(p, MAP, any_layout, &conv.destination);
    if (status == TS_OK)
        status = describe(p, FILTER, true, &conv.weights);
    if (status == TS_OK)
        status = ts_dnnl_conv_choose(engine, &conv, &k->choice);
    ts_dnnl_layout_destroy(conv.source);
    ts_dnnl_layout_destroy(conv.destination);
    ts_dnnl_layout_destroy(conv.weights);
    return status;
}

static bool chose(const kernel *k, const char *family)
{
    const char *name = "";
    dnnl_primitive_desc_query(k->choice, dnnl_query_impl_info_str, 0, (void *)&name);
    return strncmp(name, family, strlen(family)) == 0;
}

/* The older direct kernels lose a third of their speed on wide channels-last tiles, whose pixels
 * fall in the same cache sets. Reordering to a blocked layout costs far less there. */
static bool gains_from_blocking(const ts_conv_problem *p, const kernel *k)
{
    return chose(k, "jit:") && ts_max(p->image_channels, p->map_channels) >= 128 &&
           ts_min(p->image_channels, p->map_channels) >= 32;
}

static ts_status lay_out(kernel *k)
{
    for (int i = 0; i < OPERANDS; i++) {
        operand *o = &k->operands[i];
        o->layout = i == BIAS
                        ? o->tile_layout
                        : dnnl_primitive_desc_query_md(k->choice, roles[k->backward][i].query, 0);
        if (!o->layout)
            return ts_dnnl_check(dnnl_runtime_error, "name the layout of a kernel's operand");
        o->offset = -1;
        /* One kernel serves with a bias and without, given zeros. */
        if (i >= BIAS || !dnnl_memory_desc_equal(o->layout, o->tile_layout)) {
            o->offset = k->workspace_bytes;
            k->workspace_bytes += ts_round_up((int64_t)dnnl_memory_desc_get_size(o->layout), 64);
        }
    }
    return TS_OK;
}

static ts_status prepare(dnnl_engine_t engine, const ts_conv_problem *problem, kernel *k)
{
    for (int i = 0; i < SCRATCH; i++)
        TS_TRY(describe(problem, i, false, &k->operands[i].tile_layout));
    TS_TRY(choose(engine, problem, false, k));
    if (gains_from_blocking(problem, k))
        TS_TRY(choose(engine, problem, true, k));
    return lay_out(k);
}

static ts_status find(ts_device *device, const ts_conv_problem *problem, ts_conv_product product,
                      kernel **out)
{
    struct {
        ts_conv_problem problem;
        int64_t product;
    } key = { *problem, product };
    *out = ts_cache_find(device->kernels, &key, sizeof key);
    if (*out)
        return TS_OK;

    kernel *k = ts_calloc(1, sizeof *k);
    if (!k)
        return TS_ERR_MEMORY;
    k->backward = product == TS_CONV_IMAGE;
    ts_status status = prepare(((ts_cpu_device *)device)->engine, problem, k);
    if (status != TS_OK) {
        destroy(k);
        return status;
    }
    *out = k;
    return ts_cache_insert(device->kernels, &key, sizeof key, k, destroy);
}

ts_status ts_conv_onednn_workspace(ts_device *device, const ts_conv_problem *problem,
                                   ts_conv_product product, int64_t *bytes)
{
    *bytes = TS_WORKSPACE_REFUSED;
    if ((product == TS_CONV_MAP ? problem->map : problem->image)[2] > LONGEST_ROW)
        return TS_OK;
    kernel *k;
    TS_TRY(find(device, problem, product, &k));
    /* Once a fast kernel's scratch memory would pass 1 GiB, oneDNN silently takes its reference
     * kernel, which is about a hundred times slower. */
    ts_shape map = ts_conv_map_shape(problem);
    bool too_large = chose(k, "ref") && ts_shape_volume(&map) > TS_MIB;
    *bytes = too_large ? TS_WORKSPACE_REFUSED : k->workspace_bytes;
    return TS_OK;
}

static int result_of(const kernel *k)
{
    return k->backward ? IMAGE : MAP;
}

static dnnl_status_t compile_operand(dnnl_engine_t engine, kernel *k, int which)
{
    operand *o = &k->operands[which];
    dnnl_status_t status = dnnl_memory_create(&o->memory, o->layout, engine, DNNL_MEMORY_NONE);
    if (status != dnnl_success || which >= BIAS || o->offset < 0)
        return status;

    bool out = which == result_of(k);
    dnnl_primitive_desc_t choice = NULL;
    status = dnnl_memory_create(&o->tile_memory, o->tile_layout, engine, DNNL_MEMORY_NONE);
    if (status == dnnl_success)
        status =
            dnnl_reorder_primitive_desc_create(&choice, out ? o->layout : o->tile_layout, engine,
                                               out ? o->tile_layout : o->layout, engine, NULL);
    if (status == dnnl_success)
        status = dnnl_primitive_create(&o->reorder, choice);
    TS_DNNL_RELEASE(primitive_desc, choice);
    return status;
}

static ts_status compile(dnnl_engine_t engine, kernel *k)
{
    dnnl_status_t status = dnnl_primitive_create(&k->primitive, k->choice);
    for (int i = 0; i < OPERANDS && status == dnnl_success; i++)
        status = compile_operand(engine, k, i);
    if (status != dnnl_success)
        release_compiled(k);
    return ts_dnnl_check(status, "compile a convolution kernel");
}

static ts_status execute(const ts_cpu_device *cpu, dnnl_primitive_t primitive, int count,
                         const dnnl_exec_arg_t *arguments)
{
    dnnl_status_t status = dnnl_primitive_execute(primitive, cpu->dnnl_stream, count, arguments);
    if (status == dnnl_success)
        status = dnnl_stream_wait(cpu->dnnl_stream);
    return ts_dnnl_check(status, "run a convolution kernel");
}

static ts_status reorder(const ts_cpu_device *cpu, const operand *o, bool to_tile)
{
    if (!o->reorder)
        return TS_OK;
    dnnl_exec_arg_t arguments[] = { { to_tile ? DNNL_ARG_TO : DNNL_ARG_FROM, o->tile_memory },
                                    { to_tile ? DNNL_ARG_FROM : DNNL_ARG_TO, o->memory } };
    return execute(cpu, o->reorder, TS_COUNT(arguments), arguments);
}

static ts_status bind(const operand *o, void *tile, char *workspace)
{
    void *data = o->offset < 0 ? tile : workspace + o->offset;
    dnnl_status_t status = dnnl_memory_set_data_handle(o->memory, data);
    if (status == dnnl_success && o->tile_memory)
        status = dnnl_memory_set_data_handle(o->tile_memory, tile);
    return ts_dnnl_check(status, "take a tile's memory");
}

ts_status ts_conv_onednn_run(ts_device *device, const ts_conv_problem *problem,
                             ts_conv_product product, const ts_conv_memory *memory)
{
    const ts_cpu_device *cpu = (const ts_cpu_device *)device;
    kernel *k;
    TS_TRY(find(device, problem, product, &k));
    if (k->workspace_bytes > memory->workspace_bytes)
        return ts_fail(TS_ERR_INTERNAL, "the plan gives a convolution too little workspace");
    if (!k->primitive)
        TS_TRY(compile(cpu->engine, k));

    char *bias = (char *)memory->workspace + k->operands[BIAS].offset;
    size_t bias_bytes = dnnl_memory_desc_get_size(k->operands[BIAS].layout);
    if (memory->bias && !k->backward)
        memcpy(bias, memory->bias, bias_bytes);
    else
        memset(bias, 0, bias_bytes);

    void *tiles[OPERANDS] = { memory->image, memory->map, memory->filter };
    dnnl_exec_arg_t arguments[OPERANDS];
    int count = 0;
    for (int i = 0; i < OPERANDS; i++) {
        const operand *o = &k->operands[i];
        if (i == BIAS && k->backward)
            continue;
        TS_TRY(bind(o, tiles[i], memory->workspace));
        if (i != result_of(k))
            TS_TRY(reorder(cpu, o, false));
        arguments[count++] = (dnnl_exec_arg_t){ roles[k->backward][i].argument, o->memory };
    }
    TS_TRY(execute(cpu, k->primitive, count, arguments));
    return reorder(cpu, &k->operands[result_of(k)], true);
}
