/* What the planner is asked. It holds no addresses, so one plan serves many calls. */
#ifndef TS_PLAN_REQUEST_H
#define TS_PLAN_REQUEST_H

#include "graph/dag.h"

/* How a whole tensor lies in memory. There is no padding, so it can be part of a key. */
typedef struct ts_storage {
    int64_t dtype;
    int64_t byte_swapped;
    int64_t on_device; /* on the machine's one device, and not on the host */
    int64_t aligned;   /* its address meets the device's alignment */
    int64_t strides[TS_MAX_RANK];
} ts_storage;

/* One of the caller's tensors. No tensor of the graph is named twice. */
typedef struct ts_operand {
    int64_t tensor;
    int64_t is_result;
    ts_storage storage;
} ts_operand;

/* Devices that are planned for alike. */
typedef struct ts_machine {
    int device_count;
    const char *name; /* for messages */
    ts_device_traits traits;
    int64_t budget_bytes;  /* of each device */
    int64_t staging_bytes; /* the pinned memory that each device may use */
    /* The workspace that the tile needs on whichever device needs most. */
    ts_status (*workspace)(void *user, const ts_tile *tile, int64_t *bytes);
    void *user;
} ts_machine;

/* Give every result from the other operands. All inputs of the graph that the results depend on
 * are among those. The gradients that are given are pushed back together. */
typedef struct ts_request {
    const ts_dag *graph;
    ts_dtype precision; /* of tiles, where the device has the type */
    int operand_count;
    const ts_operand *operands;
} ts_request;

#endif
