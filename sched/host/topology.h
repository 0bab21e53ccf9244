/* The machine as hwloc sees it. Nothing here fails: what hwloc cannot tell is left out. */
#ifndef TS_HOST_TOPOLOGY_H
#define TS_HOST_TOPOLOGY_H

#include <stdint.h>

#include "host/cpuset.h"

#define TS_MAX_DOMAINS 128

/* A PCI address is domain << 16 | bus << 8 | device << 3 | function. */
#define TS_NO_BUS_ID (-1)

/* A package or a NUMA node. */
typedef struct ts_domain {
    int number;
    cpu_set_t cpus;
    int64_t memory_bytes; /* of a node */
    bool is_allowed;      /* the process may take memory from this node */
} ts_domain;

typedef struct ts_topology {
    struct hwloc_topology *hwloc; /* NULL if it did not load */
    bool is_described;            /* by a variable, as another machine, where nothing is bound */
    int cpu_count, package_count, node_count, gpu_count;
    struct {
        int16_t number, core;
    } cpus[CPU_SETSIZE]; /* neighbours follow one another */
    ts_domain packages[TS_MAX_DOMAINS], nodes[TS_MAX_DOMAINS];
    int64_t gpu_bus_ids[TS_MAX_DOMAINS]; /* NVIDIA's, whether CUDA shows them or not */
} ts_topology;

/* Loads it on the first call, from any thread, and keeps it. That takes milliseconds. */
const ts_topology *ts_topology_get(void);

/* These two load nothing, unless a variable describes the machine. */

/* False if there is one NUMA node. */
bool ts_topology_may_be_numa(void);
/* The CPUs that this thread may use. Empty on a machine with too many for a cpu_set_t. */
cpu_set_t ts_topology_allowed_cpus(void);

/* The CPUs nearest to a PCI device. Empty if it is not known, or no nearer to some than to others.
 */
cpu_set_t ts_topology_near(const ts_topology *topology, int64_t bus_id);

/* The node whose memory is nearest to most of these CPUs, or NULL. */
const ts_domain *ts_topology_node_of(const ts_topology *topology, const cpu_set_t *cpus);
/* The same, if it is nearest to all of them. */
const ts_domain *ts_topology_node_around(const ts_topology *topology, const cpu_set_t *cpus);

int ts_topology_count_cores(const ts_topology *topology, const cpu_set_t *cpus);

/* Makes pages that have yet to be touched come from this node, as long as it has any. A memory
 * policy that the caller has set comes first. */
void ts_topology_prefer_node(int node, void *pages, int64_t bytes);

#endif
