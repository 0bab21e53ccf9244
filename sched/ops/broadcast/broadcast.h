/* Arithmetic between tiles that lack some of each other's axes. It serves addition, multiplication
 * and sums, in both passes. Sums have an order that follows only the shapes. */
#ifndef TS_OPS_BROADCAST_BROADCAST_H
#define TS_OPS_BROADCAST_BROADCAST_H

#include "device/device.h"
#include "ops/broadcast/combine.h"
#include "ops/broadcast/walk.h"

/* The views are dense tiles seen in one shape, with a stride of zero along the axes that they lack.
 * An operand is repeated along those, and the result is summed along them.
 *
 * It is a *map* if the result is a channels-last tile of the whole shape, and has the type of the
 * operands or is scaled from float32. Otherwise it is a *fold*: the first operand is such a tile,
 * and it does not add. */
typedef struct ts_broadcast {
    ts_combine how;
    double scale; /* for TS_COMBINE_SCALE */
    ts_view result, first, second;
} ts_broadcast;

/* The tile `box`, seen in the shape of `whole`, which has the same rank. */
ts_view ts_broadcast_view(void *data, ts_dtype dtype, const ts_box *box, const ts_box *whole);

/* It does not look at the views' `data`. */
int64_t ts_broadcast_workspace(const ts_device *device, const ts_broadcast *job);
ts_status ts_broadcast_run(ts_stream *stream, const ts_broadcast *job, void *workspace);

/* What each kind of device supplies. */
typedef struct ts_broadcast_kernels {
    ts_status (*map)(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk);
    int64_t (*fold_workspace)(const ts_broadcast *job, const ts_walk *walk);
    ts_status (*fold)(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk,
                      void *workspace);
} ts_broadcast_kernels;

extern const ts_broadcast_kernels ts_broadcast_cpu_kernels;
extern const ts_broadcast_kernels ts_broadcast_cuda_kernels;

#endif
