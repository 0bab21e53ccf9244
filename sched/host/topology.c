#include "host/topology.h"

#include <hwloc.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "host/sysfile.h"

#define NVIDIA 0x10de
#define DISPLAY_CLASS 0x03

static pthread_once_t once = PTHREAD_ONCE_INIT;
static ts_topology machine;

static cpu_set_t cpus_of(hwloc_const_cpuset_t theirs)
{
    cpu_set_t cpus = { 0 };
    for (int cpu = hwloc_bitmap_first(theirs); cpu >= 0 && cpu < CPU_SETSIZE;
         cpu = hwloc_bitmap_next(theirs, cpu))
        CPU_SET(cpu, &cpus);
    return cpus;
}

static void list_cpus(ts_topology *t)
{
    int core = -1;
    hwloc_obj_t previous = NULL;
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(t->hwloc, HWLOC_OBJ_PU, pu));) {
        if (pu->os_index >= CPU_SETSIZE || t->cpu_count == CPU_SETSIZE)
            continue;
        hwloc_obj_t parent = hwloc_get_ancestor_obj_by_type(t->hwloc, HWLOC_OBJ_CORE, pu);
        core += !parent || parent != previous;
        previous = parent;
        t->cpus[t->cpu_count].number = (int16_t)pu->os_index;
        t->cpus[t->cpu_count++].core = (int16_t)core;
    }
}

static int list_domains(hwloc_topology_t hwloc, hwloc_obj_type_t type, ts_domain *out)
{
    int count = 0;
    for (hwloc_obj_t object = NULL;
         count < TS_MAX_DOMAINS && (object = hwloc_get_next_obj_by_type(hwloc, type, object));
         count++) {
        bool is_numbered = object->os_index != HWLOC_UNKNOWN_INDEX;
        out[count] = (ts_domain){
            .number = is_numbered ? (int)object->os_index : count,
            .cpus = cpus_of(object->cpuset),
            .memory_bytes = (int64_t)object->total_memory,
            .is_allowed =
                hwloc_bitmap_intersects(object->nodeset, hwloc_topology_get_allowed_nodeset(hwloc)),
        };
    }
    return count;
}

static void list_gpus(ts_topology *t)
{
    for (hwloc_obj_t object = NULL;
         t->gpu_count < TS_MAX_DOMAINS && (object = hwloc_get_next_pcidev(t->hwloc, object));) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
        if (pci->vendor_id == NVIDIA && pci->class_id >> 8 == DISPLAY_CLASS)
            t->gpu_bus_ids[t->gpu_count++] =
                (int64_t)pci->domain << 16 | pci->bus << 8 | pci->dev << 3 | pci->func;
    }
}

/* Disallowed CPUs are included, so that ranks in different control groups see one machine. */
static bool discover(hwloc_topology_t hwloc)
{
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
#if HWLOC_API_VERSION >= 0x20500
    flags |= HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
#endif
    /* Linux lists the PCI devices too. This would read their names from a database. */
    hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "pci");
    return hwloc_topology_set_flags(hwloc, flags) == 0 &&
           hwloc_topology_set_type_filter(hwloc, HWLOC_OBJ_PCI_DEVICE,
                                          HWLOC_TYPE_FILTER_KEEP_IMPORTANT) == 0 &&
           hwloc_topology_load(hwloc) == 0;
}

static void load(void)
{
    hwloc_topology_t hwloc;
    if (hwloc_topology_init(&hwloc) != 0)
        return;
    if (!discover(hwloc)) {
        hwloc_topology_destroy(hwloc);
        return;
    }
    machine.hwloc = hwloc;
    machine.is_described = !hwloc_topology_is_thissystem(hwloc);
    machine.package_count = list_domains(hwloc, HWLOC_OBJ_PACKAGE, machine.packages);
    machine.node_count = list_domains(hwloc, HWLOC_OBJ_NUMANODE, machine.nodes);
    list_cpus(&machine);
    list_gpus(&machine);
}

const ts_topology *ts_topology_get(void)
{
    pthread_once(&once, load);
    return &machine;
}

static bool has_a_description(void)
{
    return getenv("HWLOC_XMLFILE") || getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_FSROOT");
}

bool ts_topology_may_be_numa(void)
{
    if (has_a_description())
        return ts_topology_get()->node_count > 1;
    ts_sysfile online;
    ts_sysfile_read("/sys/devices/system/node", "online", &online);
    return strpbrk(online.text, ",-") != NULL;
}

/* With OMP_PROC_BIND, OpenMP has narrowed the thread to one place before the program starts. */
static void add_openmp_places(cpu_set_t *cpus)
{
    int numbers[CPU_SETSIZE];
    for (int place = 0; place < omp_get_num_places(); place++) {
        int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE)
            continue;
        omp_get_place_proc_ids(place, numbers);
        for (int i = 0; i < count; i++)
            CPU_SET(numbers[i], cpus);
    }
}

cpu_set_t ts_topology_allowed_cpus(void)
{
    if (has_a_description() && ts_topology_get()->is_described)
        return cpus_of(hwloc_topology_get_allowed_cpuset(machine.hwloc));
    cpu_set_t cpus = { 0 };
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && omp_get_proc_bind() != omp_proc_bind_false)
        add_openmp_places(&cpus);
    return cpus;
}

cpu_set_t ts_topology_near(const ts_topology *topology, int64_t bus_id)
{
    cpu_set_t none = { 0 };
    if (!topology->hwloc || bus_id == TS_NO_BUS_ID)
        return none;
    hwloc_obj_t device = hwloc_get_pcidev_by_busid(topology->hwloc, (unsigned)(bus_id >> 16),
                                                   bus_id >> 8 & 255, bus_id >> 3 & 31, bus_id & 7);
    if (!device)
        return none;
    cpu_set_t near = cpus_of(hwloc_get_non_io_ancestor_obj(topology->hwloc, device)->cpuset);
    return CPU_COUNT(&near) < topology->cpu_count ? near : none;
}

/* Memory without CPUs of its own is listed with those of a whole package, or of the machine. */
static bool holds_another(const ts_topology *t, const ts_domain *node)
{
    for (const ts_domain *other = t->nodes; other < t->nodes + t->node_count; other++)
        if (CPU_COUNT(&other->cpus) > 0 && !CPU_EQUAL(&other->cpus, &node->cpus) &&
            ts_cpus_within(&other->cpus, &node->cpus))
            return true;
    return false;
}

const ts_domain *ts_topology_node_of(const ts_topology *topology, const cpu_set_t *cpus)
{
    const ts_domain *best = NULL;
    int most = 0;
    for (int i = 0; i < topology->node_count; i++) {
        const ts_domain *node = &topology->nodes[i];
        int overlap = ts_cpus_overlap(&node->cpus, cpus);
        if (overlap > most && !holds_another(topology, node)) {
            best = node;
            most = overlap;
        }
    }
    return best;
}

const ts_domain *ts_topology_node_around(const ts_topology *topology, const cpu_set_t *cpus)
{
    const ts_domain *node = ts_topology_node_of(topology, cpus);
    return node && ts_cpus_within(cpus, &node->cpus) ? node : NULL;
}

int ts_topology_count_cores(const ts_topology *topology, const cpu_set_t *cpus)
{
    int count = 0;
    int latest = -1;
    for (int i = 0; i < topology->cpu_count; i++)
        if (CPU_ISSET(topology->cpus[i].number, cpus) && topology->cpus[i].core != latest) {
            latest = topology->cpus[i].core;
            count++;
        }
    return count;
}

/* As from numactl or srun --mem-bind. hwloc calls Linux's default "first touch". */
static bool has_a_memory_policy(hwloc_topology_t hwloc)
{
    hwloc_membind_policy_t policy;
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    bool has_one = nodes &&
                   hwloc_get_membind(hwloc, nodes, &policy,
                                     HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) == 0 &&
                   policy != HWLOC_MEMBIND_FIRSTTOUCH;
    hwloc_bitmap_free(nodes);
    return has_one;
}

/* Without HWLOC_MEMBIND_STRICT, hwloc asks Linux for a preference. */
void ts_topology_prefer_node(int node, void *pages, int64_t bytes)
{
    hwloc_topology_t hwloc = ts_topology_get()->hwloc;
    hwloc_obj_t object = hwloc ? hwloc_get_numanode_obj_by_os_index(hwloc, (unsigned)node) : NULL;
    if (object && !has_a_memory_policy(hwloc))
        hwloc_set_area_membind(hwloc, pages, (size_t)bytes, object->nodeset, HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET);
}
