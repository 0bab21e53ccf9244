#include "api/binding.h"

#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "mem/budget.h"
#include "tensor/tensor.h"

/* All devices get tiles of one size, so one with less than this share of the largest budget would
 * slow the others more than it helps. */
#define SMALLEST_BUDGET_SHARE 8

#define LARGEST_STAGING (48 * TS_MIB)

static ts_status check_arguments(const ts_dag *graph, const ts_argument *arguments, int count,
                                 bool has_data)
{
    for (const ts_argument *a = arguments; a < arguments + count; a++) {
        ts_shape shape = ts_tensor_shape(&a->memory);
        const ts_shape *expected = &ts_dag_vertex_of(graph, a->tensor)->node.output;
        if (!ts_shape_equal(&shape, expected))
            return ts_fail(TS_ERR_ARGUMENT, "%s is %s, but must be %s", a->name,
                           ts_shape_label(&shape).text, ts_shape_label(expected).text);
        if (a->is_result)
            TS_TRY(ts_tensor_check_result(a->name, &a->memory));
        if (has_data)
            TS_TRY(ts_tensor_check_data(a->name, &a->memory));
        for (const ts_argument *b = arguments; b < a && has_data; b++)
            if ((a->is_result || b->is_result) && ts_tensors_may_overlap(&a->memory, &b->memory))
                return ts_fail(TS_ERR_ARGUMENT,
                               "%s and %s share memory; give each result its own, since tiles are "
                               "written while others are still to be read",
                               b->name, a->name);
    }
    return TS_OK;
}

static ts_status find_holder(const ts_context *context, const ts_argument *argument, int *out)
{
    for (*out = 0; *out < context->devices.count; (*out)++) {
        const ts_device *device = context->devices.at[*out];
        if (device->kind == TS_DEVICE_CUDA && device->ordinal == argument->memory.ordinal)
            return TS_OK;
    }
    return ts_fail(TS_ERR_ARGUMENT,
                   "%s is on cuda:%d, which the context does not have (its first device is %s); "
                   "add it to the devices, or move the tensor",
                   argument->name, argument->memory.ordinal, context->devices.at[0]->name);
}

/* A wrong `memory` field would otherwise be a crash on the host, or a poisoned GPU. */
static ts_status check_location(ts_device *device, const ts_argument *argument)
{
    ts_shape shape = ts_tensor_shape(&argument->memory);
    if (ts_shape_volume(&shape) == 0)
        return TS_OK;
    TS_TRY(device->ops->enter(device));
    bool held = device->ops->holds(device, argument->memory.data);
    device->ops->leave(device);
    if (held == (argument->memory.memory == TS_MEMORY_CUDA))
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the data of %s, at %p, is %s the memory of %s; correct its memory and ordinal",
                   argument->name, argument->memory.data, held ? "in" : "not in", device->name);
}

/* *out is the device that holds tensors of the call, or -1. */
static ts_status locate(const ts_context *context, const ts_argument *arguments, int count,
                        int *out)
{
    const ts_argument *resident = NULL;
    *out = -1;
    for (const ts_argument *a = arguments; a < arguments + count; a++) {
        int first = 0;
        int end = context->devices.count;
        if (a->memory.memory == TS_MEMORY_CUDA) {
            if (resident && resident->memory.ordinal != a->memory.ordinal)
                return ts_fail(TS_ERR_ARGUMENT,
                               "%s is on cuda:%d and %s on cuda:%d; keep a call's tensors on one "
                               "GPU or on the host",
                               resident->name, resident->memory.ordinal, a->name,
                               a->memory.ordinal);
            TS_TRY(find_holder(context, a, out));
            resident = a;
            first = *out;
            end = first + 1;
        }
        for (int i = first; i < end && !context->settings.options.plan_only; i++)
            TS_TRY(check_location(context->devices.at[i], a));
    }
    return TS_OK;
}

static ts_status choose_devices(ts_binding *b, int holder)
{
    ts_context *context = b->context;
    ts_budget stated = context->settings.options.device_budget;
    int64_t budgets[TS_MAX_DEVICES] = { 0 };
    int64_t largest = 0;
    for (int i = 0; i < context->devices.count; i++) {
        ts_memory_state memory = { .budget_bytes = ts_budget_resolve(stated, 0) };
        if (holder >= 0 && i != holder)
            continue;
        if (!stated.bytes)
            TS_TRY(ts_context_device_memory(context, i, &memory));
        budgets[i] = memory.budget_bytes;
        largest = ts_max(largest, budgets[i]);
    }

    ts_machine *machine = &b->machine;
    machine->budget_bytes = INT64_MAX;
    for (int i = 0; i < context->devices.count; i++) {
        const ts_device *device = context->devices.at[i];
        if (holder >= 0 && i != holder) {
            snprintf(b->left_out, sizeof b->left_out, "only %s takes part, since it holds tensors",
                     context->devices.at[holder]->name);
        } else if (budgets[i] < largest / SMALLEST_BUDGET_SHARE) {
            snprintf(b->left_out, sizeof b->left_out, "%s is left out, since its budget is only %s",
                     device->name, ts_bytes_label(budgets[i]).text);
        } else {
            if (budgets[i] < machine->budget_bytes) {
                machine->budget_bytes = budgets[i];
                machine->name = device->name;
            }
            b->budgets[machine->device_count] = budgets[i];
            b->devices[machine->device_count++] = i;
        }
    }
    return TS_OK;
}

static ts_status largest_workspace(void *user, const ts_tile *tile, int64_t *bytes)
{
    const ts_binding *b = user;
    *bytes = 0;
    for (int i = 0; i < b->machine.device_count; i++) {
        ts_device *device = b->context->devices.at[b->devices[i]];
        const ts_kernels *kernels = tile->node->op->kernels[device->kind];
        if (!kernels->workspace)
            continue;
        int64_t own = 0;
        TS_TRY(device->ops->enter(device));
        ts_status status = kernels->workspace(device, tile, &own);
        device->ops->leave(device);
        TS_TRY(status);
        *bytes = ts_max(*bytes, own);
    }
    return TS_OK;
}

static void describe_machine(ts_binding *b)
{
    ts_budget stated = b->context->settings.options.host_budget;
    b->host_budget_bytes = stated.bytes ? ts_budget_resolve(stated, 0)
                                        : ts_context_host_memory(b->context).budget_bytes;
    ts_machine *machine = &b->machine;
    machine->traits = b->context->devices.at[b->devices[0]]->traits;
    machine->staging_bytes =
        ts_min(b->host_budget_bytes / 4 / machine->device_count, LARGEST_STAGING);
    machine->workspace = largest_workspace;
    machine->user = b;
}

static bool is_weight_gradient(const ts_dag *graph, int64_t tensor)
{
    for (const ts_vertex *v = graph->vertices; v < graph->vertices + graph->count; v++)
        for (int i = 0; i < v->node.input_count; i++)
            if (ts_gradient_tensor(v->inputs[i]) == tensor && v->node.op->weights & TS_INPUT(i))
                return true;
    return false;
}

static ts_dtype precision_of(const ts_dag *graph, const ts_argument *arguments, int count)
{
    int32_t common = -1;
    for (const ts_argument *a = arguments; a < arguments + count; a++) {
        /* Sums are float32 whatever the tiles are. */
        if (is_weight_gradient(graph, a->tensor) || a->memory.rank == 0)
            continue;
        common = common < 0 || common == a->memory.dtype ? a->memory.dtype : TS_FLOAT32;
    }
    return common == TS_FLOAT16 || common == TS_BFLOAT16 ? (ts_dtype)common : TS_FLOAT32;
}

static ts_operand operand_of(const ts_argument *argument, const ts_device_traits *traits)
{
    const ts_tensor *tensor = &argument->memory;
    ts_operand operand = {
        .tensor = argument->tensor,
        .is_result = argument->is_result,
        .storage = { .dtype = tensor->dtype,
                     .byte_swapped = tensor->byte_swapped != 0,
                     .on_device = tensor->memory == TS_MEMORY_CUDA,
                     .aligned = (uintptr_t)tensor->data % (uintptr_t)traits->alignment == 0 },
    };
    memcpy(operand.storage.strides, tensor->strides, (size_t)tensor->rank * sizeof(int64_t));
    return operand;
}

ts_status ts_binding_create(ts_context *context, const ts_dag *graph, const ts_argument *arguments,
                            int count, ts_binding *out)
{
    *out = (ts_binding){ .context = context };
    int holder;
    TS_TRY(check_arguments(graph, arguments, count, !context->settings.options.plan_only));
    TS_TRY(locate(context, arguments, count, &holder));
    TS_TRY(choose_devices(out, holder));
    describe_machine(out);

    out->operands = ts_calloc((size_t)count, sizeof *out->operands);
    out->tensors = ts_calloc((size_t)count, sizeof *out->tensors);
    if (!out->operands || !out->tensors)
        return TS_ERR_MEMORY;
    for (int i = 0; i < count; i++) {
        out->operands[i] = operand_of(&arguments[i], &out->machine.traits);
        out->tensors[i] = arguments[i].memory;
    }
    out->request =
        (ts_request){ graph, precision_of(graph, arguments, count), count, out->operands };
    return TS_OK;
}

void ts_binding_release(ts_binding *binding)
{
    ts_free(binding->operands);
    ts_free(binding->tensors);
}
