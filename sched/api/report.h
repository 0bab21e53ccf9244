/* The forms that a context's devices and its latest outcome are written in. */
#ifndef TS_API_REPORT_H
#define TS_API_REPORT_H

#include "api/context.h"

typedef struct ts_report_style {
    void (*outcome)(const ts_context *context, ts_text *out);
    /* `memory` is by device. */
    void (*devices)(const ts_context *context, const ts_memory_state *memory,
                    const ts_memory_state *host, ts_text *out);
} ts_report_style;

extern const ts_report_style ts_report_text_style;
extern const ts_report_style ts_report_json_style;

/* "cuda", "cpu" or "cpu-staged", as in a list of devices. */
const char *ts_device_family(const ts_device *device);

#endif
