/* The CPU's sweep over a tile: the part of a job that touches every element. */
#ifndef TS_OPS_NORM_CPU_SWEEP_H
#define TS_OPS_NORM_CPU_SWEEP_H

#include "ops/norm/job.h"

/* They fix the order of the sums, so they do not follow the number of threads. */
int64_t ts_norm_cpu_slices(const ts_norm_layout *layout);

/* The sums of all slices end up in the first. */
void ts_norm_cpu_sweep(const ts_norm_job *job);

#endif
