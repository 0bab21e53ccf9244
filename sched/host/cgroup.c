#include "host/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/sysfile.h"

/* Applies the limit of the group in `folder`, and returns whether its ancestors can matter. */
typedef bool (*lower_fn)(const char *folder, int64_t machine_bytes, ts_allowance *allowance);

static int64_t read_number(const char *folder, const char *name, int64_t absent)
{
    ts_sysfile file;
    ts_sysfile_read(folder, name, &file);
    return ts_sysfile_number(file.text, absent, NULL);
}

/* Usage includes the page cache, which the kernel takes back before it kills. Shared memory and
 * tmpfs are cache that it cannot take back, and are on neither of these two lists. */
static int64_t less_page_cache(int64_t usage, const ts_sysfile *stat, const char *active,
                               const char *inactive)
{
    usage = ts_max(usage - ts_sysfile_field(stat, active, 0), 0);
    return ts_max(usage - ts_sysfile_field(stat, inactive, 0), 0);
}

static bool lower_v1(const char *folder, int64_t machine_bytes, ts_allowance *allowance)
{
    ts_sysfile stat;
    ts_sysfile_read(folder, "memory.stat", &stat);
    /* This one includes the limits of ancestors, also those that a container cannot see. */
    int64_t limit = ts_sysfile_field(&stat, "hierarchical_memory_limit", -1);
    bool includes_ancestors = limit >= 0;
    if (!includes_ancestors)
        limit = read_number(folder, "memory.limit_in_bytes", INT64_MAX);
    if (limit >= machine_bytes)
        return !includes_ancestors;

    int64_t usage = read_number(folder, "memory.usage_in_bytes", 0);
    ts_allowance_lower(allowance, limit,
                       less_page_cache(usage, &stat, "total_active_file", "total_inactive_file"));
    return true;
}

static bool lower_v2(const char *folder, int64_t machine_bytes, ts_allowance *allowance)
{
    /* Past memory.high the process is not killed, but throttled until it is of no use. */
    int64_t limit = ts_min(read_number(folder, "memory.max", INT64_MAX),
                           read_number(folder, "memory.high", INT64_MAX));
    if (limit >= machine_bytes)
        return true;

    ts_sysfile stat;
    ts_sysfile_read(folder, "memory.stat", &stat);
    int64_t usage = read_number(folder, "memory.current", 0);
    ts_allowance_lower(allowance, limit,
                       less_page_cache(usage, &stat, "active_file", "inactive_file"));
    return true;
}

/* The kernel shows a group outside this process's namespace by steps of "..". */
static bool steps_up(const char *group)
{
    for (const char *at = strstr(group, "/.."); at; at = strstr(at + 1, "/.."))
        if (at[3] == '/' || at[3] == '\0')
            return true;
    return false;
}

/* A container may be told its group's path on the host while only its own part of the tree is
 * mounted. So this appends to `folder`, the mount, the longest tail of the path that exists. */
static void append_visible_group(char folder[PATH_MAX], const char *group)
{
    size_t mount_length = strlen(folder);
    size_t room = PATH_MAX - mount_length;
    bool outside_namespace = steps_up(group);
    for (; !outside_namespace && group && strlen(group) > 1; group = strchr(group + 1, '/'))
        if (snprintf(folder + mount_length, room, "%s", group) < (int)room && !access(folder, F_OK))
            return;
    folder[mount_length] = '\0';
}

static void lower_by_ancestors(const char *root, const char *mount, const char *group,
                               lower_fn lower, int64_t machine_bytes, ts_allowance *allowance)
{
    char folder[PATH_MAX];
    int mount_length = snprintf(folder, sizeof folder, "%s%s", root, mount);
    if (mount_length >= (int)sizeof folder)
        return;
    append_visible_group(folder, group);
    while (lower(folder, machine_bytes, allowance)) {
        char *last = strrchr(folder + mount_length, '/');
        if (!last)
            break;
        *last = '\0';
    }
}

static bool lists_memory(char *controllers)
{
    while (controllers)
        if (!strcmp(strsep(&controllers, ","), "memory"))
            return true;
    return false;
}

/* The mounts are taken to be where systemd, Docker and Kubernetes put them: a container's
 * mountinfo can run to thousands of lines, too many to read on every call. */
void ts_cgroup_lower(const char *root, ts_allowance *allowance)
{
    ts_sysfile groups;
    ts_sysfile_read(root, "proc/self/cgroup", &groups);

    const char *v1_group = NULL;
    const char *v2_group = NULL;
    for (char *lines = groups.text; lines;) {
        char *line = strsep(&lines, "\n"); /* id:controllers:path */
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!controllers || !line)
            continue;
        if (!*controllers)
            v2_group = line;
        else if (lists_memory(controllers))
            v1_group = line;
    }

    /* Where both versions are mounted, the memory controller belongs to only one. */
    int64_t machine = allowance->total_bytes;
    if (v1_group)
        lower_by_ancestors(root, "/sys/fs/cgroup/memory", v1_group, lower_v1, machine, allowance);
    else if (v2_group) {
        lower_by_ancestors(root, "/sys/fs/cgroup", v2_group, lower_v2, machine, allowance);
        lower_by_ancestors(root, "/sys/fs/cgroup/unified", v2_group, lower_v2, machine, allowance);
    }
}
