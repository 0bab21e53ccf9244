#include "api/binding.h"

#include <stdio.h>
#include <string.h>

#include "api/arguments.h"
#include "api/likeness.h"
#include "api/relay.h"
#include "core/integer.h"
#include "host/pages.h"
#include "mem/budget.h"
#include "tensor/tensor.h"

/* Stages are chosen to fit every device, so one with less than this share of the largest budget
 * would slow the others more than it helps. */
#define SMALLEST_BUDGET_SHARE 8

#define LARGEST_STAGING (48 * TS_MIB)

/* A backward pass follows its forward pass, to find what that has saved. */
static bool relays(const ts_binding *b, int holder)
{
    const ts_context *context = b->context;
    const ts_tape *tape = b->errand->tape;
    if (holder < 0 || context->devices.count == 1 || b->machine.crew.team)
        return false;
    if (tape && !b->errand->defers && !tape->spent)
        return __builtin_popcountll(tape->devices) > 1;
    return ts_relay_pays(b->errand, &context->devices.at[holder]->traits, context->devices.count,
                         ts_context_host_memory(context).budget_bytes / 4);
}

static void take_device(ts_binding *b, int device, int64_t budget_bytes)
{
    ts_machine *machine = &b->machine;
    if (budget_bytes < machine->budget_bytes) {
        machine->budget_bytes = budget_bytes;
        machine->name = b->context->devices.at[device]->name;
        machine->held_bytes = b->taken[device];
    }
    machine->identity |= (uint64_t)1 << device;
    b->budgets[machine->device_count] = b->ceilings[machine->device_count] = budget_bytes;
    b->devices[machine->device_count++] = device;
}

/* A device that holds tensors comes first. */
static ts_status choose_devices(ts_binding *b, int holder)
{
    ts_context *context = b->context;
    ts_budget stated = context->settings.options.device_budget;
    bool only_holder = holder >= 0 && !relays(b, holder);
    int64_t budgets[TS_MAX_DEVICES] = { 0 };
    int64_t largest = 0;
    for (int i = 0; i < context->devices.count; i++) {
        ts_memory_state memory = { .budget_bytes = ts_budget_resolve(stated, 0) };
        b->taken[i] = ts_tapes_device_bytes(context, context->devices.at[i], b->errand->tape);
        if (only_holder && i != holder)
            continue;
        if (!stated.bytes) {
            TS_TRY(ts_context_device_memory(context, i, &memory));
            memory.budget_bytes =
                ts_budget_steady(&context->device_budgets[i], memory.budget_bytes);
        }
        budgets[i] = ts_max(memory.budget_bytes - b->taken[i], 0);
        largest = ts_max(largest, budgets[i]);
    }

    b->machine.budget_bytes = INT64_MAX;
    if (holder >= 0)
        take_device(b, holder, budgets[holder]);
    for (int i = 0; i < context->devices.count; i++) {
        if (i == holder)
            continue;
        if (only_holder)
            snprintf(b->left_out, sizeof b->left_out,
                     "only %s takes part, since it holds tensors that are not worth moving",
                     context->devices.at[holder]->name);
        else if (budgets[i] < largest / SMALLEST_BUDGET_SHARE)
            snprintf(b->left_out, sizeof b->left_out, "%s is left out, since its budget is only %s",
                     context->devices.at[i]->name, ts_bytes_label(budgets[i]).text);
        else
            take_device(b, i, budgets[i]);
    }
    return TS_OK;
}

static ts_status largest_workspace(void *user, const ts_tile *tile, int64_t *bytes)
{
    const ts_binding *b = user;
    *bytes = 0;
    for (int i = 0; i < b->machine.device_count && !ts_context_simulates(b->context); i++) {
        ts_device *device = b->context->devices.at[b->devices[i]];
        const ts_kernels *kernels = tile->node->op->kernels[device->kind];
        if (!kernels)
            return ts_fail(TS_ERR_DEVICE, "%s has no kernels for %s; use another kind of device",
                           ts_node_name(tile->node), device->name);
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

/* Results that have never been written look free, but the call is about to fill them. Those that
 * are mapped files will not stay in memory, so only part of the budget is given up to this. */
static int64_t unwritten_bytes(const ts_errand *errand)
{
    int64_t absent = 0;
    for (const ts_argument *a = errand->arguments; a < errand->arguments + errand->count; a++) {
        ts_tensor held = ts_tensor_held(&a->memory);
        ts_shape shape = ts_tensor_shape(&held);
        if (!a->is_result || a->memory.memory != TS_MEMORY_HOST || ts_shape_volume(&shape) < TS_MIB)
            continue;
        int64_t bytes = ts_shape_volume(&shape) * (int64_t)ts_dtype_size((ts_dtype)a->memory.dtype);
        absent += a->memory.data && !errand->plan_only
                      ? ts_pages_absent_bytes((void *)ts_tensor_addresses(&held).begin, bytes)
                      : 0;
    }
    return absent;
}

static int64_t power_of_two_below(int64_t bytes)
{
    return bytes > 0 ? (int64_t)1 << (63 - __builtin_clzll((uint64_t)bytes)) : 0;
}

static void set_host_budget(ts_binding *b)
{
    ts_context *context = b->context;
    ts_machine *machine = &b->machine;
    ts_budget stated = context->settings.options.host_budget;
    int64_t free_bytes = stated.bytes ? 0 : ts_context_host_memory(context).free_bytes;
    if (!stated.bytes)
        free_bytes -= ts_min(unwritten_bytes(b->errand), free_bytes / 4 * 3);

    /* The arenas of CPU devices come out of the same free memory. */
    machine->arenas_on_host = !stated.bytes && context->devices.at[b->devices[0]]->draws_on_host;
    for (int i = 0; machine->arenas_on_host && i < context->devices.count; i++)
        free_bytes += ts_context_device_bytes(context, i) - b->taken[i];
    b->host_budget_bytes = ts_budget_resolve(stated, free_bytes);
    if (!stated.bytes)
        b->host_budget_bytes = ts_budget_steady(&context->host_budgets, b->host_budget_bytes);
    machine->held_host_bytes = ts_context_lent_host_bytes(context, b->errand->tape);
    machine->host_budget_bytes = ts_max(b->host_budget_bytes - machine->held_host_bytes, 0);
    for (int i = 0; machine->arenas_on_host && !context->settings.options.plan_only &&
                    i < machine->device_count;
         i++)
        b->ceilings[i] = ts_min(b->budgets[i], power_of_two_below(machine->host_budget_bytes / 2 /
                                                                  machine->device_count));
}

static void describe_machine(ts_binding *b)
{
    set_host_budget(b);
    ts_machine *machine = &b->machine;
    machine->traits = b->context->devices.at[b->devices[0]]->traits;
    machine->staging_bytes =
        ts_min(b->host_budget_bytes / 8 / machine->device_count, LARGEST_STAGING);
    machine->grids = b->context->grids;
    machine->workspace = largest_workspace;
    machine->user = b;
}

static ts_operand operand_of(const ts_argument *argument, const ts_device_traits *traits)
{
    const ts_tensor *tensor = &argument->memory;
    ts_operand operand = {
        .tensor = argument->tensor,
        .is_result = argument->is_result,
        .storage = { .dtype = tensor->dtype,
                     .byte_swapped = tensor->byte_swapped != 0,
                     .on_device = tensor->memory != TS_MEMORY_HOST,
                     .aligned = (uintptr_t)tensor->data % (uintptr_t)traits->alignment == 0 },
    };
    memcpy(operand.storage.strides, tensor->strides, (size_t)tensor->rank * sizeof(int64_t));
    return operand;
}

ts_status ts_binding_create(ts_context *context, const ts_errand *errand, ts_binding *out)
{
    *out = (ts_binding){ .context = context,
                         .errand = errand,
                         .team = errand->teamwork == TS_WORK_ALONE ? NULL : context->team,
                         .machine.crew.team =
                             errand->teamwork == TS_PLAN_TOGETHER ? context->team : NULL };
    int holder;
    TS_TRY(ts_arguments_check(context, errand, &holder));
    out->has_holder = holder >= 0;
    TS_TRY(choose_devices(out, holder));
    describe_machine(out);

    out->operands = ts_calloc((size_t)errand->count, sizeof *out->operands);
    out->tensors = ts_calloc((size_t)errand->count, sizeof *out->tensors);
    if (!out->operands || !out->tensors)
        return TS_ERR_MEMORY;
    for (int i = 0; i < errand->count; i++) {
        out->operands[i] = operand_of(&errand->arguments[i], &out->machine.traits);
        out->tensors[i] = ts_tensor_held(&errand->arguments[i].memory);
    }
    const ts_tape *tape = errand->tape;
    out->request = (ts_request){
        errand->graph,       errand->precision,
        errand->count,       out->operands,
        errand->defers,      tape && !errand->defers && !tape->spent ? &tape->checkpoint : NULL,
        .sums = errand->sums
    };
    return ts_likeness_check(out);
}

void ts_binding_release(ts_binding *binding)
{
    ts_free(binding->operands);
    ts_free(binding->tensors);
    ts_free(binding->cuts.at);
    ts_free(binding->firsts.at);
    ts_free(binding->weights.at);
}
