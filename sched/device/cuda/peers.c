#include "device/cuda/peers.h"

#include "device/cuda/stream.h"

/* The driver does not say how long its queues are. They are known to hold about a thousand entries,
 * of which events take some, and one of cuDNN's plans several. */
#define MOST_BEHIND_A_MEETING 128

ts_status ts_gpu_note_meeting(ts_stream *stream)
{
    ts_gpu *gpu = ts_gpu_of(stream->device);
    TS_TRY(ts_gpu_make_room(gpu));
    TS_TRY(ts_gpu_record(stream, gpu->peers_met));
    gpu->since_meeting += gpu->since_meeting == 0;
    return TS_OK;
}

ts_status ts_gpu_await_peers(ts_gpu *gpu)
{
    if (gpu->since_meeting > 0)
        TS_TRY(ts_gpu_event_sync(&gpu->base, gpu->peers_met));
    gpu->since_meeting = 0;
    return TS_OK;
}

ts_status ts_gpu_make_room(ts_gpu *gpu)
{
    if (gpu->since_meeting >= MOST_BEHIND_A_MEETING)
        return ts_gpu_await_peers(gpu);
    gpu->since_meeting += gpu->since_meeting > 0;
    return TS_OK;
}
