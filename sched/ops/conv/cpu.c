/* The CPU's convolution backend. Its tiles are always float32. */
#include "ops/conv/cpu.h"

#include <string.h>

#include "core/integer.h"
#include "host/copy.h"

#define PARALLEL_FROM (1 << 15)

/* The first that takes a product has it. NULL leaves it to oneDNN. */
static const ts_conv_cpu_method *method_for(const ts_conv_problem *problem, ts_conv_product product)
{
    static const ts_conv_cpu_method *const methods[] = { &ts_conv_cpu_winograd,
                                                         &ts_conv_cpu_strided, &ts_conv_cpu_narrow,
                                                         &ts_conv_cpu_filter, &ts_conv_cpu_direct };
    for (int i = 0; i < TS_COUNT(methods); i++)
        if (methods[i]->takes(problem, product))
            return methods[i];
    return NULL;
}

/* Where the image has margins, the part without them is copied to the start of the workspace. */
static int64_t trimmed_bytes(const ts_conv_problem *problem, const ts_box *kept)
{
    ts_shape image = ts_conv_image_shape(problem);
    int64_t elements = ts_box_volume(kept);
    if (elements == ts_shape_volume(&image))
        return 0;
    return ts_round_up(elements * (int64_t)sizeof(float), TS_SLOT_ALIGNMENT);
}

static ts_status workspace(ts_device *device, const ts_conv_problem *problem,
                           ts_conv_product product, int64_t *bytes)
{
    const ts_conv_cpu_method *method = method_for(problem, product);
    if (method) {
        *bytes = method->workspace(problem, product, device->options.threads);
        return TS_OK;
    }
    ts_box kept;
    ts_conv_problem trimmed = ts_conv_problem_trim(problem, &kept);
    TS_TRY(ts_conv_onednn_workspace(device, &trimmed, product, bytes));
    *bytes += trimmed_bytes(problem, &kept);
    return TS_OK;
}

static ts_status multiply(ts_stream *stream, const ts_conv_problem *problem,
                          ts_conv_product product, const ts_conv_memory *memory)
{
    int threads = stream->device->options.threads;
    const ts_conv_cpu_method *method = method_for(problem, product);
    if (method) {
        method->run(problem, product, memory, threads);
        return TS_OK;
    }

    ts_box kept;
    ts_conv_problem trimmed = ts_conv_problem_trim(problem, &kept);
    ts_shape shape = ts_conv_image_shape(problem);
    ts_box whole = ts_box_whole(&shape);
    ts_view image = ts_tile_view(memory->image, TS_FLOAT32, &whole);
    ts_view middle = ts_view_crop(&image, &whole, &kept);
    ts_view spare = ts_tile_view(memory->workspace, TS_FLOAT32, &kept);

    int64_t spare_bytes = trimmed_bytes(problem, &kept);
    ts_conv_memory inner = *memory;
    if (spare_bytes) {
        inner.image = spare.data;
        inner.workspace = (char *)memory->workspace + spare_bytes;
        inner.workspace_bytes -= spare_bytes;
    }

    if (spare_bytes && product == TS_CONV_MAP)
        ts_host_copy(&(ts_copy){ TS_COPY_SET, spare, middle }, threads);
    TS_TRY(ts_conv_onednn_run(stream->device, &trimmed, product, &inner));
    if (spare_bytes && product == TS_CONV_IMAGE) {
        ts_host_copy(&(ts_copy){ .mode = TS_COPY_ZERO, .to = image }, threads);
        ts_host_copy(&(ts_copy){ TS_COPY_SET, middle, spare }, threads);
    }
    if (memory->bias && product == TS_CONV_IMAGE) {
        ts_view bias = { memory->bias, TS_FLOAT32, .shape = shape, .strides = { [1] = 1 } };
        ts_host_copy(&(ts_copy){ TS_COPY_ADD, image, bias }, threads);
    }
    return TS_OK;
}

static int64_t row_parts(const ts_device *device, int64_t rows, int64_t channels)
{
    return rows * channels < PARALLEL_FROM ? 1 : device->options.threads;
}

static int64_t sum_rows_workspace(const ts_device *device, int64_t rows, int64_t channels)
{
    return row_parts(device, rows, channels) * channels * (int64_t)sizeof(double);
}

static ts_status sum_rows(ts_stream *stream, ts_dtype dtype, const void *values, int64_t rows,
                          int64_t channels, float *sums, void *workspace)
{
    (void)dtype;
    int64_t parts = row_parts(stream->device, rows, channels);
    double *partials = memset(workspace, 0, (size_t)(parts * channels) * sizeof(double));

#pragma omp parallel for schedule(static) if (parts > 1)
    for (int64_t part = 0; part < parts; part++) {
        double *partial = partials + part * channels;
        for (int64_t row = rows * part / parts; row < rows * (part + 1) / parts; row++) {
#pragma omp simd
            for (int64_t c = 0; c < channels; c++)
                partial[c] += ((const float *)values)[row * channels + c];
        }
    }
    for (int64_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int64_t part = 0; part < parts; part++)
            sum += partials[part * channels + c];
        sums[c] = (float)sum;
    }
    return TS_OK;
}

const ts_conv_backend ts_conv_cpu_backend = {
    .workspace = workspace,
    .multiply = multiply,
    .sum_rows_workspace = sum_rows_workspace,
    .sum_rows = sum_rows,
};
