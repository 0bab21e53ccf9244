/* Serving a kernel that roams. Where the device cannot address the whole tensor, elements cross the
 * first TS_FAR_BYTES of its staging memory. */
#ifndef TS_RUN_FAR_H
#define TS_RUN_FAR_H

#include "run/job.h"

typedef struct ts_far_link {
    ts_far far;
    const ts_job *job;
    ts_stream *stream;
    char *relay;
    int32_t tensor, gradient; /* blocks, or -1 */
} ts_far_link;

/* `device` is the plan's, and `refs` are the launch's. */
ts_far_link ts_far_link_of(const ts_job *job, int device, ts_stream *stream, const ts_ref *refs);

#endif
