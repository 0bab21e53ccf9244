/* The halos to choose from. They are few, so that offsets can drift and keep their cached plan.
 *
 * Count i of a measurement is the offsets whose size is above rung i and at most the limit. The
 * last count is of all offsets. */
#ifndef TS_OPS_DEFORM_LADDER_H
#define TS_OPS_DEFORM_LADDER_H

/* 0, 1, 2, 4, ..., 128. More would make even the smallest tile too large for modest budgets. */
#define TS_DEFORM_RUNGS 9
#define TS_DEFORM_RUNG(i) ((1 << (i)) / 2)
#define TS_DEFORM_LARGEST_HALO TS_DEFORM_RUNG(TS_DEFORM_RUNGS - 1)
#define TS_DEFORM_COUNTS (TS_DEFORM_RUNGS + 1)

#endif
