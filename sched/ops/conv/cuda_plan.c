/* What cuDNN 9.19 offers for A100 and H100 profiles shapes the choices here:
 *
 * - Unequal padding keeps every tensor-core engine, but loses most others: in true float32, an
 *   A100 is left with only the generic engine. Padding a copy of the image brings them back.
 * - No engine gives a float32 filter from 16-bit operands, so those are widened first. TF32 holds
 *   every float16 and bfloat16 exactly, so tensor cores may still multiply them.
 * - Engines that reorder their operands want a little more than the operands' size. */
#include "ops/conv/cuda_plan.h"

#include "core/alloc.h"
#include "device/cuda/engine.h"
#include "ops/conv/cuda_graph.h"

/* An image with a few real elements in a sea of padding is not worth copying. */
#define LARGEST_FRAME_OVER_OPERANDS 16

typedef struct plan_key {
    ts_conv_problem problem;
    int64_t product;
} plan_key;

static int64_t volume_of(ts_shape shape)
{
    return ts_shape_volume(&shape);
}

static int64_t bytes_of(const ts_conv_problem *problem, int64_t elements)
{
    return elements * (int64_t)ts_dtype_size((ts_dtype)problem->dtype);
}

static int64_t operand_elements(const ts_conv_problem *problem)
{
    return volume_of(ts_conv_image_shape(problem)) + volume_of(ts_conv_map_shape(problem)) +
           volume_of(ts_conv_filter_shape(problem));
}

/* cuDNN counts in 32 bits inside, whatever its descriptors take. */
static bool within_limits(const ts_conv_problem *p)
{
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        if (p->stride[i] > INT32_MAX || p->dilation[i] > INT32_MAX ||
            p->pad_before[i] + p->image[i] + p->pad_after[i] > INT32_MAX)
            return false;
    return volume_of(ts_conv_image_shape(p)) <= TS_GPU_MAX_ELEMENTS &&
           volume_of(ts_conv_map_shape(p)) <= TS_GPU_MAX_ELEMENTS &&
           volume_of(ts_conv_filter_shape(p)) <= TS_GPU_MAX_ELEMENTS;
}

/* Whether the map keeps its size if the padding before is also put after. With a stride, several
 * paddings after give the same windows. */
static bool is_even(const ts_conv_problem *p, int axis)
{
    int64_t spare = p->pad_before[axis] - p->pad_after[axis];
    return p->pad_before[axis] >= 0 && spare >= 0 && spare < p->stride[axis];
}

/* Poses the problem on the part of the image that windows reach. With `even`, the frame also takes
 * in whatever padding one side has more of than the other. */
static void pose(ts_conv_cuda_plan *plan, const ts_conv_problem *problem, bool even)
{
    ts_conv_problem *posed = &plan->posed;
    *posed = ts_conv_problem_trim(problem, &plan->frame);
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        ts_span *span = &plan->frame.span[2 + i];
        if (is_even(problem, i)) {
            *span = (ts_span){ 0, problem->image[i] };
            posed->pad_after[i] = posed->pad_before[i];
        } else if (even) {
            int64_t pad = ts_min(posed->pad_before[i], posed->pad_after[i]);
            *span = (ts_span){ pad - problem->pad_before[i],
                               problem->image[i] + problem->pad_after[i] - pad };
            posed->pad_before[i] = posed->pad_after[i] = pad;
        }
        posed->image[i] = ts_span_size(*span);
    }
    ts_shape image = ts_conv_image_shape(problem);
    ts_box whole = ts_box_whole(&image);
    plan->copies_image = !ts_box_equal(&plan->frame, &whole);
}

static bool allows_tensor_cores(const ts_device *device, const ts_conv_problem *problem)
{
    return problem->dtype != TS_FLOAT32 || device->options.allow_tf32;
}

static ts_status choose_engine(ts_conv_cuda_plan *plan, const plan_key *key, bool *tensor_cores)
{
    const ts_device *device = &plan->graph.gpu->base;
    const ts_conv_problem *posed = &plan->posed;
    *tensor_cores = false;
    if (!within_limits(posed) ||
        operand_elements(posed) > LARGEST_FRAME_OVER_OPERANDS * operand_elements(&key->problem))
        return TS_OK;

    int64_t operand_bytes = bytes_of(posed, operand_elements(posed));
    ts_dnn_wishes wishes = {
        .allow_tensor_cores = allows_tensor_cores(device, &key->problem),
        .deterministic = device->options.deterministic,
        .modest_bytes = operand_bytes + operand_bytes / 4,
    };
    cudnnBackendDescriptor_t operation =
        ts_conv_cuda_describe(&plan->graph, posed, (ts_conv_product)key->product);
    return ts_dnn_choose_engine(&plan->graph, operation, &wishes, tensor_cores);
}

/* Leaves the graph empty unless a tensor-core engine takes the operands where they lie. */
static ts_status try_uneven(ts_conv_cuda_plan *plan, const plan_key *key)
{
    pose(plan, &key->problem, false);
    if (plan->copies_image)
        return TS_OK;
    bool tensor_cores;
    TS_TRY(choose_engine(plan, key, &tensor_cores));
    if (!tensor_cores)
        ts_dnn_graph_release(&plan->graph);
    return TS_OK;
}

static ts_status find_engine(ts_conv_cuda_plan *plan, const plan_key *key)
{
    const ts_conv_problem *problem = &key->problem;
    bool widens = key->product == TS_CONV_FILTER && problem->dtype != TS_FLOAT32;
    bool even = is_even(problem, 0) && is_even(problem, 1) && is_even(problem, 2);
    if (!even && !widens && allows_tensor_cores(&plan->graph.gpu->base, problem)) {
        TS_TRY(try_uneven(plan, key));
        if (plan->graph.plan)
            return TS_OK;
    }

    pose(plan, problem, true);
    if (widens) {
        plan->posed.dtype = TS_FLOAT32;
        plan->copies_image = plan->copies_map = true;
    }
    bool tensor_cores;
    return choose_engine(plan, key, &tensor_cores);
}

/* Adds a buffer to the workspace, and returns its offset. */
static int64_t reserve(ts_conv_cuda_plan *plan, ts_shape shape)
{
    int64_t offset = ts_round_up(plan->workspace_bytes, TS_SLOT_ALIGNMENT);
    plan->workspace_bytes = offset + bytes_of(&plan->posed, volume_of(shape));
    return offset;
}

static void lay_out_workspace(ts_conv_cuda_plan *plan)
{
    plan->workspace_bytes = plan->graph.workspace_bytes;
    if (plan->copies_image)
        plan->image_offset = reserve(plan, ts_conv_image_shape(&plan->posed));
    if (plan->copies_map)
        plan->map_offset = reserve(plan, ts_conv_map_shape(&plan->posed));
}

static void destroy(void *value)
{
    ts_conv_cuda_plan *plan = value;
    ts_dnn_graph_release(&plan->graph);
    ts_free(plan);
}

ts_status ts_conv_cuda_plan_find(ts_device *device, const ts_conv_problem *problem,
                                 ts_conv_product product, ts_conv_cuda_plan **out)
{
    plan_key key = { *problem, product };
    *out = ts_cache_find(device->kernels, &key, sizeof key);
    if (*out)
        return TS_OK;

    ts_conv_cuda_plan *plan = ts_calloc(1, sizeof *plan);
    if (!plan)
        return TS_ERR_MEMORY;
    plan->graph.gpu = ts_gpu_of(device);
    ts_status status = find_engine(plan, &key);
    if (status != TS_OK) {
        destroy(plan);
        return status;
    }
    if (plan->graph.plan)
        lay_out_workspace(plan);
    TS_TRY(ts_cache_insert(device->kernels, &key, sizeof key, plan, destroy));
    *out = plan;
    return TS_OK;
}
