#include "api/arguments.h"

#include <stdlib.h>

#include "api/context.h"
#include "tensor/tensor.h"

/* The addresses that an argument lies between. */
typedef struct extent {
    ts_span bytes;
    const ts_argument *argument;
    ts_tensor held;
} extent;

static bool is_touched(const ts_errand *errand, const ts_argument *argument)
{
    return !errand->plan_only && !(errand->defers && ts_is_gradient(argument->tensor));
}

static ts_status check_argument(const ts_errand *errand, const ts_argument *a)
{
    ts_shape shape = ts_tensor_shape(&a->memory);
    const ts_node *node = &ts_dag_vertex_of(errand->graph, a->tensor)->node;
    const ts_shape *expected = &node->output;
    if (!ts_shape_equal(&shape, expected))
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s, but must be %s", a->name,
                       ts_shape_label(&shape).text, ts_shape_label(expected).text);
    ts_tensor held = ts_tensor_held(&a->memory);
    /* Integer results are the library's own, or have been checked for their type. */
    if (a->is_result &&
        !(node->op && ts_dtype_is_integer(ts_operand_dtype(node, TS_OUTPUT, false, TS_FLOAT32))))
        TS_TRY(ts_tensor_check_result(a->name, &held));
    return is_touched(errand, a) ? ts_tensor_check_data(a->name, &held) : TS_OK;
}

static int by_address(const void *first, const void *second)
{
    const extent *a = first;
    const extent *b = second;
    return (a->bytes.begin > b->bytes.begin) - (a->bytes.begin < b->bytes.begin);
}

static ts_status check_extents(extent *extents, size_t count)
{
    qsort(extents, count, sizeof *extents, by_address);
    for (const extent *e = extents; e < extents + count; e++)
        for (const extent *f = e + 1; f < extents + count && f->bytes.begin < e->bytes.end; f++) {
            const ts_argument *a = e->argument < f->argument ? e->argument : f->argument;
            const ts_argument *b = e->argument < f->argument ? f->argument : e->argument;
            if ((a->is_result || b->is_result) && ts_tensors_may_overlap(&e->held, &f->held))
                return ts_fail(TS_ERR_ARGUMENT,
                               "%s and %s share memory; give each result its own, since tiles are "
                               "written while others are still to be read",
                               a->name, b->name);
        }
    return TS_OK;
}

static ts_status check_apart(const ts_errand *errand)
{
    extent *extents = ts_calloc((size_t)errand->count, sizeof *extents);
    if (!extents)
        return TS_ERR_MEMORY;
    size_t count = 0;
    for (const ts_argument *a = errand->arguments; a < errand->arguments + errand->count; a++) {
        ts_tensor held = ts_tensor_held(&a->memory);
        if (is_touched(errand, a))
            extents[count++] = (extent){ ts_tensor_addresses(&held), a, held };
    }
    ts_status status = check_extents(extents, count);
    ts_free(extents);
    return status;
}

static ts_status find_holder(const ts_context *context, const ts_argument *argument, int *out)
{
    for (*out = 0; *out < context->devices.count; (*out)++) {
        const ts_device *device = context->devices.at[*out];
        if ((int32_t)device->memory == argument->memory.memory &&
            device->ordinal == argument->memory.ordinal)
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
    ts_tensor own = ts_tensor_held(&argument->memory);
    ts_shape shape = ts_tensor_shape(&own);
    if (ts_shape_volume(&shape) == 0)
        return TS_OK;
    TS_TRY(device->ops->enter(device));
    bool held = device->ops->holds(device, argument->memory.data);
    device->ops->leave(device);
    if (held == (argument->memory.memory != TS_MEMORY_HOST))
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "the data of %s, at %p, is %s the memory of %s; correct its memory and ordinal",
                   argument->name, argument->memory.data, held ? "in" : "not in", device->name);
}

static ts_status locate(const ts_context *context, const ts_errand *errand, int *out)
{
    const ts_argument *resident = NULL;
    for (const ts_argument *a = errand->arguments; a < errand->arguments + errand->count; a++) {
        int first = 0;
        int end = context->devices.count;
        if (a->memory.memory != TS_MEMORY_HOST) {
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
        for (int i = first; i < end && is_touched(errand, a); i++)
            TS_TRY(check_location(context->devices.at[i], a));
    }
    return TS_OK;
}

ts_status ts_arguments_check(const ts_context *context, const ts_errand *errand, int *out_holder)
{
    *out_holder = -1;
    for (int i = 0; i < errand->count; i++)
        TS_TRY(check_argument(errand, &errand->arguments[i]));
    TS_TRY(check_apart(errand));
    return locate(context, errand, out_holder);
}
