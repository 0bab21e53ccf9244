/* The calls that differ between oneDNN 2 and 3. All data is float32. */
#ifndef TS_DEVICE_CPU_ONEDNN_H
#define TS_DEVICE_CPU_ONEDNN_H

#include <dnnl.h>
#include <stdbool.h>

#include "core/status.h"

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t ts_dnnl_layout;
#else
typedef const dnnl_memory_desc_t *ts_dnnl_layout;
#endif

/* oneDNN does not promise that its destructors accept NULL. */
#define TS_DNNL_RELEASE(kind, handle)      \
    do {                                   \
        if (handle)                        \
            dnnl_##kind##_destroy(handle); \
        (handle) = NULL;                   \
    } while (0)

/* `doing` completes "oneDNN could not ...". */
ts_status ts_dnnl_check(dnnl_status_t status, const char *doing);

ts_status ts_dnnl_layout_create(int rank, const dnnl_dim_t *sizes, dnnl_format_tag_t format,
                                ts_dnnl_layout *out);
/* Accepts NULL. */
void ts_dnnl_layout_destroy(ts_dnnl_layout layout);

typedef struct ts_dnnl_conv {
    bool backward_data;
    ts_dnnl_layout source, weights, bias, destination;
    dnnl_dims_t strides, gaps, pad_before, pad_after; /* a gap is a dilation less one */
} ts_dnnl_conv;

/* Picks an implementation that takes its scratch memory from the caller. */
ts_status ts_dnnl_conv_choose(dnnl_engine_t engine, const ts_dnnl_conv *conv,
                              dnnl_primitive_desc_t *out);

#endif
