/* Three small training steps, each in several tiles, for tests that disturb them. */
#ifndef TEST_SUPPORT_TRIAL_H
#define TEST_SUPPORT_TRIAL_H

#include "support/conv_case.h"
#include "support/sparse_step.h"

typedef enum trial_kind {
    TRIAL_CONVOLUTION, /* through ts_conv_forward() and ts_conv_backward() */
    TRIAL_SPARSE,      /* voxels, strided pairs and a layer on them */
    TRIAL_NETWORK,     /* a residual block, batch statistics, pooling and a loss */
    TRIAL_KINDS,
} trial_kind;

typedef struct trial {
    trial_kind kind;
    const char *name;
    uint64_t device_bytes; /* the budget that cuts it into several tiles */
    conv_case conv;
    sparse_step sparse;
    model network;
} trial;

/* A step that is `large` has enough to spill. */
trial *trial_create(trial_kind kind, bool large);
void trial_destroy(trial *t);

/* Both passes, up to the first failure. */
ts_status trial_run(trial *t, ts_context *context);

void trial_expect_inputs(trial *t);
/* The inputs too. */
void trial_expect_results(trial *t);

/* Runs it, and expects the results. */
void trial_check(trial *t, ts_context *context);

#endif
