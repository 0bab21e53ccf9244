/** @file
 *  What a context runs on, and what its latest call did. */
#ifndef TILESPILL_REPORT_H
#define TILESPILL_REPORT_H

#include <tilespill/context.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The forms that a report can take. */
typedef enum ts_format {
    TS_FORMAT_TEXT = 0, /**< Lines for people, each ending in a newline. */
    TS_FORMAT_JSON = 1, /**< One object, with no newline after it. */
    TS_FORMAT_SVG = 2   /**< A picture of the tiles of each level, and of memory over time. */
} ts_format;

/** The latest successful call in numbers; all zero before the first. With `plan_only`, the peaks
 *  are those that the plan would reach. */
typedef struct ts_report {
    uint64_t struct_size;
    uint64_t devices_used;
    uint64_t stages;
    uint64_t tiles;
    uint64_t replans;             /**< Times that refused memory forced a smaller plan. */
    uint64_t operand_bytes;       /**< The call's inputs and results together. */
    uint64_t device_budget_bytes; /**< Of the device with the highest peak. */
    uint64_t peak_device_bytes;   /**< The highest of any one device. */
    uint64_t peak_host_bytes;     /**< Pinned and pageable; the caller's tensors do not count. */
    uint64_t bytes_to_device;
    uint64_t bytes_from_device;
    double halo_overhead; /**< Input that tiles read more than once, as a share of the input. */
    double plan_seconds;
    double run_seconds;
    uint64_t peak_disk_bytes;   /**< In the spill file. */
    uint64_t saved_bytes;       /**< Kept from the forward pass for the backward pass. */
    uint64_t recomputed_stages; /**< Forward stages that the backward pass runs again. */
    uint64_t bytes_sent; /**< Parts of tensors that went to other devices and ranks; not sums. */
} ts_report;

#define TS_REPORT_INIT TS_STRUCT_INIT_(ts_report)

/** Gives the totals of the latest successful call. *out must start as TS_REPORT_INIT. */
TS_API ts_status ts_report_get(const ts_context *context, ts_report *out);

/** The latest successful call in full: its devices and why they were chosen, each stage's tile
 *  grid, bytes moved, and peaks by tier and tag. Names are made harmless, whatever their bytes.
 *  *out is borrowed until the context's next call. */
TS_API ts_status ts_report_format(ts_context *context, ts_format format, const char **out);

/** Writes what ts_report_format() gives to a file, which appears whole or not at all, in place of
 *  any older one. */
TS_API ts_status ts_report_save(ts_context *context, ts_format format, const char *path);

/** The context's devices, their free memory, their budgets and where they sit in the machine, as
 *  text or JSON. *out is borrowed until the context's next call. */
TS_API ts_status ts_devices_format(ts_context *context, ts_format format, const char **out);

#ifdef __cplusplus
}
#endif

#endif
