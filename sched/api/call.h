/* The one path from a graph and the caller's tensors to results: every entry point ends here. */
#ifndef TS_API_CALL_H
#define TS_API_CALL_H

#include <tilespill/context.h>

#include "graph/dag.h"

/* One of the caller's tensors, which ts_tensor_read_part() has passed. */
typedef struct ts_argument {
    const char *name; /* for messages */
    int64_t tensor;   /* the graph's */
    bool is_result;
    ts_tensor memory;
} ts_argument;

typedef enum ts_reporting {
    TS_REPORT_REPLACES,
    TS_REPORT_ADDS,  /* to that of the call before */
    TS_REPORT_STAYS, /* and the progress callback is not called */
} ts_reporting;

typedef enum ts_teamwork {
    TS_WORK_ALONE,
    TS_RUN_TOGETHER, /* each rank has its own plan, and they pool some values */
    TS_PLAN_TOGETHER,
} ts_teamwork;

/* Give the results from the other arguments; see ts_request. */
typedef struct ts_errand {
    const ts_dag *graph;
    const ts_argument *arguments;
    int count;
    ts_dtype precision;
    uint64_t seed;
    const uint64_t *dropout_seeds; /* NULL if there are none */
    int64_t dropout_seed_count;
    bool plan_only;
    ts_reporting reporting;
    /* One of the context's, or NULL. With `defers` it gets what the gradients among the arguments
     * will need; otherwise it is spent on them. */
    ts_tape *tape;
    bool defers;
    ts_teamwork teamwork;
    bool sums;
} ts_errand;

/* The context must be claimed. If ranks work together, the caller concludes; see comm/team.h. */
ts_status ts_call(ts_context *context, const ts_errand *errand);

#endif
