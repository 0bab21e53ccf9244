#include "api/report_topology.h"

#include <stdio.h>

#include "api/report_labels.h"

typedef struct branch {
    const void *parent; /* a ts_domain, or NULL for the machine */
    const ts_domain *package, *node;
    int device;     /* of the context, or -1 */
    int64_t bus_id; /* of a GPU that is none of them */
} branch;

typedef struct tree {
    const ts_context *context;
    const ts_topology *topology;
    ts_text *out;
    int count;
    branch branches[3 * TS_MAX_DOMAINS + TS_MAX_DEVICES];
} tree;

ts_label ts_bus_id_label(int64_t bus_id)
{
    ts_label label;
    snprintf(label.text, sizeof label.text, "%04x:%02x:%02x.%x", (unsigned)(bus_id >> 16),
             (unsigned)(bus_id >> 8 & 255), (unsigned)(bus_id >> 3 & 31), (unsigned)(bus_id & 7));
    return label;
}

const ts_domain *ts_package_around(const ts_topology *topology, const cpu_set_t *cpus)
{
    for (int i = 0; i < topology->package_count && CPU_COUNT(cpus) > 0; i++)
        if (ts_cpus_within(cpus, &topology->packages[i].cpus))
            return &topology->packages[i];
    return NULL;
}

const ts_domain *ts_node_of_gpu(const ts_topology *topology, int64_t bus_id)
{
    cpu_set_t near = ts_topology_near(topology, bus_id);
    return topology->node_count == 1 ? topology->nodes : ts_topology_node_around(topology, &near);
}

static const void *parent_of(const tree *t, const cpu_set_t *cpus)
{
    const ts_domain *node = ts_topology_node_around(t->topology, cpus);
    return node ? node : ts_package_around(t->topology, cpus);
}

static const void *parent_of_gpu(const tree *t, int64_t bus_id)
{
    cpu_set_t near = ts_topology_near(t->topology, bus_id);
    const ts_domain *node = ts_node_of_gpu(t->topology, bus_id);
    return node ? node : ts_package_around(t->topology, &near);
}

static bool is_used(const ts_context *context, int64_t bus_id)
{
    for (int i = 0; i < context->devices.count; i++)
        if (context->share.bus_ids[i] == bus_id)
            return true;
    return false;
}

static void grow(tree *t)
{
    const ts_topology *m = t->topology;
    for (int i = 0; i < m->package_count; i++)
        t->branches[t->count++] = (branch){ .package = &m->packages[i] };
    for (int i = 0; i < m->node_count; i++)
        t->branches[t->count++] =
            (branch){ ts_package_around(m, &m->nodes[i].cpus), .node = &m->nodes[i] };
    for (int i = 0; i < t->context->devices.count; i++) {
        int64_t bus_id = t->context->share.bus_ids[i];
        const cpu_set_t *cpus = &t->context->devices.at[i]->site.cpus;
        t->branches[t->count++] =
            (branch){ bus_id == TS_NO_BUS_ID ? parent_of(t, cpus) : parent_of_gpu(t, bus_id),
                      .device = i, .bus_id = bus_id };
    }
    for (const int64_t *id = m->gpu_bus_ids; id < m->gpu_bus_ids + m->gpu_count; id++)
        if (!is_used(t->context, *id))
            t->branches[t->count++] =
                (branch){ parent_of_gpu(t, *id), .device = -1, .bus_id = *id };
}

/* "CPUs 0-3,8", as taskset takes them. */
static void add_cpus(ts_text *out, const cpu_set_t *cpus)
{
    ts_text_add(out, "%sCPU%s", CPU_COUNT(cpus) ? "" : "no ", ts_plural(CPU_COUNT(cpus)));
    const char *separator = " ";
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        int first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        ts_text_add(out, "%s%d", separator, first);
        if (cpu > first)
            ts_text_add(out, "-%d", cpu);
        separator = ",";
    }
}

static void add_allowed(const tree *t, const cpu_set_t *cpus)
{
    cpu_set_t allowed = ts_cpus_common(cpus, &t->context->share.allowed);
    add_cpus(t->out, &allowed);
    ts_text_add(t->out, " allowed");
}

static void add_device(const tree *t, const branch *b)
{
    const ts_device *device = t->context->devices.at[b->device];
    int others = t->context->share.device_ranks[b->device] - 1;
    ts_text_add(t->out, "%s: ", device->name);
    if (b->bus_id != TS_NO_BUS_ID)
        ts_text_add(t->out, "GPU %s, ", ts_bus_id_label(b->bus_id).text);
    ts_text_add(t->out, "%d thread%s on ", device->options.threads,
                ts_plural(device->options.threads));
    add_cpus(t->out, &device->site.cpus);
    if (device->site.binds_memory)
        ts_text_add(t->out, ", memory on node %d", device->site.node);
    if (ts_device_is_gpu(device) && others > 0)
        ts_text_add(t->out, ", shared with %d other rank%s", others, ts_plural(others));
}

static void add_branch(const tree *t, const branch *b)
{
    if (b->package) {
        int cores = ts_topology_count_cores(t->topology, &b->package->cpus);
        ts_text_add(t->out, "Package %d: %d core%s", b->package->number, cores, ts_plural(cores));
    } else if (b->node) {
        ts_text_add(t->out, "NUMA node %d: %s%s, ", b->node->number,
                    ts_bytes_label(b->node->memory_bytes).text,
                    b->node->is_allowed ? "" : " (not allowed)");
        add_allowed(t, &b->node->cpus);
    } else if (b->device >= 0) {
        add_device(t, b);
    } else {
        ts_text_add(t->out, "GPU %s, not used", ts_bus_id_label(b->bus_id).text);
    }
    ts_text_add(t->out, "\n");
}

static void add_children(const tree *t, const void *parent, const char *margin)
{
    int left = 0;
    for (int i = 0; i < t->count; i++)
        left += t->branches[i].parent == parent;
    for (const branch *b = t->branches; left > 0; b++) {
        if (b->parent != parent)
            continue;
        left--;
        ts_text_add(t->out, "%s%s", margin, left ? "|- " : "`- ");
        add_branch(t, b);
        char deeper[16];
        snprintf(deeper, sizeof deeper, "%s%s", margin, left ? "|  " : "   ");
        if (b->package || b->node)
            add_children(t, b->package ? b->package : b->node, deeper);
    }
}

void ts_report_add_topology(const ts_context *context, ts_text *out)
{
    tree t = { .context = context, .topology = ts_topology_get(), .out = out };
    grow(&t);
    ts_text_add(out, "Machine%s: ", t.topology->is_described ? " (as described to hwloc)" : "");
    add_allowed(&t, &context->share.allowed);
    if (context->share.node_ranks > 1)
        ts_text_add(out, "; %d ranks run here", context->share.node_ranks);
    ts_text_add(out, "\n");
    add_children(&t, NULL, "");
}
