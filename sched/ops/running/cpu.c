#include "ops/running/running.h"

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    ts_running_args args = ts_running_args_of(call);
    for (int64_t channel = 0; channel < args.channels; channel++)
        ts_running_blend(&args, channel);
    return TS_OK;
}

const ts_kernels ts_running_cpu_kernels = { .run = run };
