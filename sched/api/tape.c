#include "api/tape.h"

#include <unistd.h>

#include "api/context.h"
#include "api/lowering.h"

void ts_tape_attach(ts_context *context, ts_tape *tape)
{
    tape->context = context;
    tape->spent = true;
    tape->next = context->tapes;
    context->tapes = tape;
}

static bool is_empty(const ts_store *store)
{
    return !store->devices[0].memory && !store->host.memory && !store->disk;
}

void ts_tape_spend(ts_tape *tape)
{
    ts_store *spare = &tape->context->store;
    if (!is_empty(&tape->store)) {
        ts_store_release(spare);
        *spare = tape->store;
    }
    tape->store = (ts_store){ 0 };
    tape->spent = true;
}

static void free_tape(ts_tape *tape)
{
    ts_lowering_release(tape->lowering);
    ts_free(tape->checkpoint.roots.at);
    ts_free(tape->dropout_seeds.at);
    ts_free(tape->inputs.at);
    ts_free(tape);
}

void ts_tapes_reap(ts_context *context)
{
    for (ts_tape **link = &context->tapes; *link;) {
        ts_tape *tape = *link;
        if (!tape->abandoned) {
            link = &tape->next;
            continue;
        }
        *link = tape->next;
        ts_tape_spend(tape);
        free_tape(tape);
    }
}

ts_status ts_tapes_tighten(ts_context *context, const ts_tape *except)
{
    for (ts_tape *tape = context->tapes; tape; tape = tape->next) {
        ts_arena *shelf = &tape->store.host;
        if (tape == except || shelf->bytes <= tape->host_bytes)
            continue;
        if (tape->host_bytes > 0)
            TS_TRY(ts_arena_resize(shelf, tape->host_bytes));
        else
            ts_arena_release(shelf);
    }
    return TS_OK;
}

void ts_tapes_detach(ts_context *context)
{
    ts_tapes_reap(context);
    for (ts_tape *tape = context->tapes; tape; tape = tape->next) {
        ts_store_release(&tape->store);
        tape->spent = true;
        tape->context = NULL;
    }
    context->tapes = NULL;
}

void ts_tape_destroy(ts_tape *tape)
{
    ts_context *context = tape ? tape->context : NULL;
    if (tape && !context)
        free_tape(tape);
    if (!context || context->process != getpid())
        return;
    /* The context's next call frees it. Claiming the context here would refuse a call that another
     * thread has every right to make. */
    tape->abandoned = true;
}

int64_t ts_tapes_host_bytes(const ts_context *context, const ts_tape *except)
{
    int64_t bytes = 0;
    for (const ts_tape *tape = context->tapes; tape; tape = tape->next)
        bytes += tape == except ? 0 : ts_store_host_bytes(&tape->store);
    return bytes;
}

int64_t ts_tapes_device_bytes(const ts_context *context, const ts_device *device,
                              const ts_tape *except)
{
    int64_t bytes = 0;
    for (const ts_tape *tape = context->tapes; tape; tape = tape->next)
        bytes += tape == except ? 0 : ts_store_device_bytes(&tape->store, device);
    return bytes;
}

int64_t ts_tapes_disk_bytes(const ts_context *context, const ts_tape *except)
{
    int64_t bytes = 0;
    for (const ts_tape *tape = context->tapes; tape; tape = tape->next)
        bytes += tape == except || !tape->store.disk ? 0 : ts_spill_size(tape->store.disk);
    return bytes;
}
