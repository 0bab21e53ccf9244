/* Tiny jobs for two ranks. Each returns its first failure, and ends the program if an input has
 * changed, or if a call that has succeeded has given anything but the reference's results. */
#ifndef TEST_MPI_SUPPORT_WORKLOADS_H
#define TEST_MPI_SUPPORT_WORKLOADS_H

#include <tilespill/tilespill.h>

typedef struct workload {
    const char *name;
    const char *devices;
    ts_sharing sharing;
    ts_status (*run)(ts_context *context, int own);
} workload;

#define WORKLOADS 4
extern const workload workloads[WORKLOADS];

#endif
