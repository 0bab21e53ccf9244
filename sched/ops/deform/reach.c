/* The rule of the measurement, and what is made of its result. */
#include "ops/deform/deform.h"
#include "ops/rules.h"

/* Of the offsets. Only those near the edge of a tile then give far samples. */
#define SHARE_PAST_THE_HALO 0.003F

static ts_status infer(ts_node *node)
{
    node->output = (ts_shape){ 1, { TS_DEFORM_COUNTS } };
    return TS_OK;
}

static ts_box gives(const ts_node *node, const ts_box *input)
{
    (void)input;
    return ts_box_whole(&node->output);
}

static double flops(const ts_tile *tile)
{
    return 2.0 * TS_DEFORM_RUNGS * (double)ts_box_volume(&tile->inputs[0]);
}

int64_t ts_deform_judge_halo(const float *counts, int64_t count)
{
    int rung = 0;
    while (rung < TS_DEFORM_RUNGS - 1 && counts[rung] > SHARE_PAST_THE_HALO * counts[count - 1])
        rung++;
    return TS_DEFORM_RUNG(rung);
}

const ts_op ts_deform_reach_op = {
    .name = "deform_reach",
    .constants = TS_INPUT(0),
    .infer = infer,
    .gives = gives,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_BY_DEVICE(ts_deform_reach_, _kernels),
};
