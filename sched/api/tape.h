/* What a forward pass leaves for its backward pass. */
#ifndef TS_API_TAPE_H
#define TS_API_TAPE_H

#include <tilespill/graph.h>

#include "plan/request.h"

struct ts_tape {
    /* The context's part. */
    ts_context *context; /* NULL once that has been destroyed */
    ts_tape *next;
    _Atomic bool abandoned; /* by its owner */
    bool spent;             /* it holds nothing, so a backward pass starts from the inputs */
    ts_checkpoint checkpoint;
    ts_store store;
    int64_t host_bytes; /* of the store's shelf there, that its backward pass should need */
    /* The crew of the forward pass. */
    uint64_t devices; /* a set of the context's */
    uint8_t weights[TS_MAX_DEVICES];
    int first_device;
    bool was_wired;

    /* The graph's part. */
    struct ts_lowering *lowering;
    ts_pass_options options;
    TS_ARRAY(uint64_t) dropout_seeds; /* that the options point to */
    TS_ARRAY(ts_tensor) inputs; /* as the forward pass had them, in the order of the lowering's */
};

/* All of these need the tape's context claimed. */

void ts_tape_attach(ts_context *context, ts_tape *tape);

/* Hands its store back to the context, for the next call. */
void ts_tape_spend(ts_tape *tape);

/* Frees those that were abandoned. */
void ts_tapes_reap(ts_context *context);

/* A tape gets a shelf that may have been left by a larger step. This gives back the rest, for a
 * call other than its own backward pass. */
ts_status ts_tapes_tighten(ts_context *context, const ts_tape *except);

/* Takes all of their memory, and cuts them loose. */
void ts_tapes_detach(ts_context *context);

/* What tapes other than `except` hold. */
int64_t ts_tapes_host_bytes(const ts_context *context, const ts_tape *except);
int64_t ts_tapes_device_bytes(const ts_context *context, const ts_device *device,
                              const ts_tape *except);
int64_t ts_tapes_disk_bytes(const ts_context *context, const ts_tape *except);

#endif
