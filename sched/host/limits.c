#include "host/limits.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "core/ascii.h"
#include "core/clock.h"
#include "host/cgroup.h"
#include "host/sysfile.h"

/* Whoever takes memory lowers the machine's unused memory, unless the page cache gives way instead.
 * The age bounds what that can hide, and the default budget's reserve is there to absorb it. */
#define OLDEST_READING_S 0.005
#define LARGEST_DRIFT (4 * TS_MIB)

static ts_allowance machine_without_proc(void)
{
    struct sysinfo info = { 0 };
    sysinfo(&info);
    return (ts_allowance){ (int64_t)(info.freeram + info.bufferram) * info.mem_unit,
                           (int64_t)info.totalram * info.mem_unit };
}

static ts_allowance machine(const char *root)
{
    ts_sysfile meminfo;
    ts_sysfile_read(root, "proc/meminfo", &meminfo);
    int64_t total_kib = ts_sysfile_field(&meminfo, "MemTotal", 0);
    if (total_kib == 0)
        return machine_without_proc();
    int64_t free_kib =
        ts_sysfile_field(&meminfo, "MemAvailable", ts_sysfile_field(&meminfo, "MemFree", 0));
    return (ts_allowance){ ts_saturating_mul(ts_min(free_kib, total_kib), TS_KIB),
                           ts_saturating_mul(total_kib, TS_KIB) };
}

/* "4096" is in MiB; K, M, G and T say otherwise, with or without B or iB. Zero if unset or
 * malformed. */
static int64_t slurm_bytes(const char *name)
{
    static const char suffixes[] = "KkMmGgTt";
    const char *text = getenv(name);
    if (!text)
        return 0;
    int64_t number = ts_sysfile_number(text, 0, &text);
    if (!*text)
        return ts_saturating_mul(number, TS_MIB);
    const char *suffix = strchr(suffixes, *text);
    if (!suffix || (text[1] && !ts_ascii_is(text + 1, "b") && !ts_ascii_is(text + 1, "ib")))
        return 0;
    return ts_saturating_mul(number, TS_KIB << (10 * ((suffix - suffixes) / 2)));
}

static int64_t slurm_count(const char *name, int64_t absent)
{
    const char *text = getenv(name);
    return text ? ts_sysfile_number(text, absent, NULL) : absent;
}

/* The job's memory on this node, or zero for no limit, which is also what SLURM means by zero.
 * A job step inherits its job's variable beside its own, so several may be set. */
static int64_t slurm_limit(void)
{
    int64_t cpus = slurm_count("SLURM_CPUS_ON_NODE", slurm_count("SLURM_CPUS_PER_TASK", 0));
    const int64_t limits[] = {
        slurm_bytes("SLURM_MEM_PER_NODE"),
        ts_saturating_mul(slurm_bytes("SLURM_MEM_PER_CPU"), cpus),
        ts_saturating_mul(slurm_bytes("SLURM_MEM_PER_GPU"), slurm_count("SLURM_GPUS_ON_NODE", 0)),
    };
    int64_t lowest = 0;
    for (int i = 0; i < TS_COUNT(limits); i++)
        if (limits[i] > 0 && (lowest == 0 || limits[i] < lowest))
            lowest = limits[i];
    return lowest;
}

/* Some clusters enforce the limit by polling, with no control group to tell the job's usage.
 * This process's own is the part that can be known. */
static void lower_by_slurm(const char *root, ts_allowance *allowance)
{
    int64_t limit = slurm_limit();
    if (limit == 0)
        return;
    ts_sysfile status;
    ts_sysfile_read(root, "proc/self/status", &status);
    int64_t used_kib = ts_sysfile_field(&status, "RssAnon", ts_sysfile_field(&status, "VmRSS", 0));
    ts_allowance_lower(allowance, limit, ts_saturating_mul(used_kib, TS_KIB));
}

void ts_host_memory_under(const char *root, int64_t *free_bytes, int64_t *total_bytes)
{
    ts_allowance allowance = machine(root);
    ts_cgroup_lower(root, &allowance);
    lower_by_slurm(root, &allowance);
    *free_bytes = allowance.free_bytes;
    *total_bytes = allowance.total_bytes;
}

void ts_host_reading_refresh(const char *root, double now, int64_t unused_bytes,
                             ts_host_reading *reading)
{
    int64_t slurm = slurm_limit();
    if (now < reading->good_until && slurm == reading->slurm_bytes &&
        llabs(unused_bytes - reading->unused_bytes) <= LARGEST_DRIFT)
        return;
    *reading = (ts_host_reading){ .good_until = now + OLDEST_READING_S,
                                  .unused_bytes = unused_bytes,
                                  .slurm_bytes = slurm };
    ts_host_memory_under(root, &reading->free_bytes, &reading->total_bytes);
}

void ts_host_memory(int64_t *free_bytes, int64_t *total_bytes)
{
    static _Thread_local ts_host_reading latest;
    ts_host_reading_refresh("", ts_now(), machine_without_proc().free_bytes, &latest);
    *free_bytes = latest.free_bytes;
    *total_bytes = latest.total_bytes;
}
