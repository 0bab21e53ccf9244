/* Host memory from meminfo, control groups and SLURM, with /proc and /sys made up in a scratch
 * folder. An input is records that end in '|'. The first letter of each picks a file or a variable,
 * and the rest is its content. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/integer.h"
#include "fuzz/harness.h"
#include "host/limits.h"
#include "host/sysfile.h"
#include "host/usage.h"

#define V1(group) "sys/fs/cgroup/memory" group "/memory."
#define V2(group) "sys/fs/cgroup" group "/memory."
#define GROUP_FILES(group)                                                           \
    V1(group)                                                                        \
    "limit_in_bytes", V1(group) "usage_in_bytes", V1(group) "stat", V2(group) "max", \
        V2(group) "high", V2(group) "current", V2(group) "stat"

enum {
    V1_LIMIT,
    V1_USAGE,
    V1_STAT,
    V2_MAX,
    V2_HIGH,
    V2_CURRENT,
    V2_STAT,
    PER_GROUP
};

enum {
    GROUPS = 3,
    MEMINFO = GROUPS * PER_GROUP,
    STATUS,
    CGROUP,
    PER_NODE, /* the first variable */
    PER_CPU,
    PER_GPU,
    CPUS_ON_NODE,
    CPUS_PER_TASK,
    GPUS_ON_NODE,
    PLACES
};

static const char *const groups[GROUPS] = { "/", "/a", "/a/b" };
static const char *const names[PLACES] = {
    GROUP_FILES(""),     GROUP_FILES("/a"),    GROUP_FILES("/a/b"),   "proc/meminfo",
    "proc/self/status",  "proc/self/cgroup",   "SLURM_MEM_PER_NODE",  "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_GPU", "SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "SLURM_GPUS_ON_NODE",
};

static char root[PATH_MAX];
static int files[PER_NODE];
static const char *contents[PLACES];

/* A second reading, for files that are short enough to be read whole. */

typedef struct memory {
    int64_t free, total;
} memory;

static int64_t number_or(const char *text, int64_t absent)
{
    return *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : absent;
}

static int64_t field_or(int place, const char *key, int64_t absent)
{
    size_t length = strlen(key);
    for (const char *line = contents[place]; *line; line += *line == '\n') {
        if (!strncmp(line, key, length) && strspn(line + length, ": \t") > 0)
            return number_or(line + length + strspn(line + length, ": \t"), absent);
        line += strcspn(line, "\n");
    }
    return absent;
}

static int64_t times(int64_t a, int64_t b)
{
    return (__int128)a * b > INT64_MAX ? INT64_MAX : a * b;
}

static void lower(memory *m, int64_t limit, __int128 used)
{
    __int128 left = used > limit ? 0 : used < 0 ? limit : limit - used;
    *m = (memory){ ts_min(m->free, (int64_t)left), ts_min(m->total, limit) };
}

static void lower_v1(memory *m, int depth, int64_t machine)
{
    for (int at = depth * PER_GROUP; at >= 0; at -= PER_GROUP) {
        int64_t inherited = field_or(at + V1_STAT, "hierarchical_memory_limit", -1);
        int64_t limit = inherited < 0 ? number_or(contents[at + V1_LIMIT], machine) : inherited;
        if (inherited >= machine)
            return;
        if (limit < machine)
            lower(m, limit,
                  (__int128)number_or(contents[at + V1_USAGE], 0) -
                      field_or(at + V1_STAT, "total_active_file", 0) -
                      field_or(at + V1_STAT, "total_inactive_file", 0));
    }
}

static void lower_v2(memory *m, int depth, int64_t machine)
{
    for (int at = depth * PER_GROUP; at >= 0; at -= PER_GROUP) {
        int64_t limit = ts_min(number_or(contents[at + V2_MAX], machine),
                               number_or(contents[at + V2_HIGH], machine));
        if (limit < machine)
            lower(m, limit,
                  (__int128)number_or(contents[at + V2_CURRENT], 0) -
                      field_or(at + V2_STAT, "active_file", 0) -
                      field_or(at + V2_STAT, "inactive_file", 0));
    }
}

static int64_t slurm_size(int place)
{
    static const char *const units[] = { "k", "kb", "kib", "m", "mb", "mib",
                                         "g", "gb", "gib", "t", "tb", "tib" };
    const char *unit = contents[place] + strspn(contents[place], "0123456789");
    for (int i = 0; i < TS_COUNT(units); i++)
        if (!strcasecmp(*unit ? unit : "m", units[i]))
            return times(number_or(contents[place], 0), TS_KIB << 10 * (i / 3));
    return 0;
}

static int64_t resident_kib(void)
{
    return field_or(STATUS, "RssAnon", field_or(STATUS, "VmRSS", 0));
}

/* `version` is 0 for no control group. */
static bool agrees(memory got, int version, int depth)
{
    int64_t machine = times(field_or(MEMINFO, "MemTotal", 0), TS_KIB);
    int64_t available = field_or(MEMINFO, "MemAvailable", field_or(MEMINFO, "MemFree", 0));
    memory m = { ts_min(times(available, TS_KIB), machine), machine };
    if (version)
        (version == 1 ? lower_v1 : lower_v2)(&m, depth, machine);

    int64_t cpus = number_or(contents[CPUS_ON_NODE], number_or(contents[CPUS_PER_TASK], 0));
    const int64_t limits[] = { slurm_size(PER_NODE), times(slurm_size(PER_CPU), cpus),
                               times(slurm_size(PER_GPU), number_or(contents[GPUS_ON_NODE], 0)) };
    for (int i = 0; i < TS_COUNT(limits); i++)
        if (limits[i])
            lower(&m, limits[i], times(resident_kib(), TS_KIB));
    return m.free == got.free && m.total == got.total;
}

/* A plain list of groups must lead to its own. Any other must lead to one of the tree, or none. */
static void compare(memory got)
{
    bool agrees_with_one = agrees(got, 0, 0);
    for (int version = 1; version <= 2; version++)
        for (int depth = 0; depth < GROUPS; depth++) {
            char plain[64];
            snprintf(plain, sizeof plain, version == 1 ? "4:memory:%s\n0::/\n" : "0::%s\n",
                     groups[depth]);
            bool is_same = agrees(got, version, depth);
            fuzz_check(is_same || strcmp(contents[CGROUP], plain) != 0);
            agrees_with_one |= is_same;
        }
    fuzz_check(agrees_with_one);
}

/* What is read of a file of any length is whole lines of it, in their order. */
static void check_lines(int place)
{
    ts_sysfile file;
    ts_sysfile_read(root, names[place], &file);
    const char *read = file.text;
    for (const char *line = contents[place]; *line;) {
        size_t length = strcspn(line, "\n");
        length += line[length] == '\n';
        if (!strncmp(read, line, length))
            read += length;
        else
            fuzz_check(length > TS_SYSFILE_LINE_BYTES ||
                       (size_t)(read - file.text) + length >= sizeof file.text);
        line += length;
    }
    fuzz_check(!*read);
}

static void put(int place, const char *content)
{
    static char *variables[PLACES];
    size_t length = strlen(content);
    if (place < PER_NODE) {
        fuzz_check(pwrite(files[place], content, length, 0) == (ssize_t)length);
        fuzz_check(ftruncate(files[place], (off_t)length) == 0);
    } else {
        /* setenv would keep every value for ever. */
        unsetenv(names[place]);
        free(variables[place]);
        variables[place] = NULL;
        fuzz_check(!length || (asprintf(&variables[place], "%s=%s", names[place], content) > 0 &&
                               putenv(variables[place]) == 0));
    }
    contents[place] = length ? content : "";
}

static void check_reading(bool is_short)
{
    memory got;
    ts_host_memory_under(root, &got.free, &got.total);
    int64_t own_bytes = ts_host_private_bytes(root);
    fuzz_check(0 <= got.free && got.free <= got.total && own_bytes >= 0);
    if (!is_short)
        return;
    __int128 own_kib = (__int128)resident_kib() + field_or(STATUS, "VmSwap", 0);
    fuzz_check(own_kib > TS_GIB * TS_KIB ? own_bytes >= TS_GIB * TS_MIB
                                         : own_bytes == own_kib * TS_KIB);
    /* Without a total, the kernel is asked. */
    if (field_or(MEMINFO, "MemTotal", 0) > 0)
        compare(got);
}

/* So that even a faulty reader stays inside the scratch folder, which is three above a mount. */
static bool could_leave_root(const char *text)
{
    int steps = 0;
    for (const char *at = text; (at = strstr(at, "..")); at += 2)
        steps++;
    return steps > 3;
}

void fuzz_one(const char *bytes, size_t size)
{
    if (could_leave_root(bytes))
        return;
    char *copy = strdup(bytes);
    fuzz_check(copy);
    for (char *rest = copy; rest;) {
        const char *record = strsep(&rest, "|");
        if (*record >= 'A' && *record < 'A' + PLACES)
            put(*record - 'A', record + 1);
    }
    check_reading(size < TS_SYSFILE_LINE_BYTES);
    check_lines(STATUS);
    for (int place = 0; place < PLACES; place++)
        if (*contents[place])
            put(place, "");
    free(copy);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* A link to a file in memory, since truncating one on a disk takes milliseconds. */
static int create(int folder, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char parent[64];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdirat(folder, parent, 0700);
    }
    int fd = memfd_create(path, MFD_CLOEXEC);
    char target[64];
    snprintf(target, sizeof target, "/proc/self/fd/%d", fd);
    fuzz_check(fd >= 0 && symlinkat(target, folder, path) == 0);
    return fd;
}

static void make_root(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/tilespill-XXXXXX", parent && *parent ? parent : "/tmp");
    fuzz_check(mkdtemp(root) && atexit(remove_root) == 0);
    int folder = open(root, O_DIRECTORY | O_CLOEXEC);
    for (int place = 0; place < PLACES; place++) {
        if (place < PER_NODE)
            files[place] = create(folder, names[place]);
        put(place, "");
    }
    /* A reader that steps out of the mount finds a limit that the second reading does not. */
    int decoy = create(folder, "sys/fs/memory.max");
    fuzz_check(write(decoy, "7", 1) == 1);
    close(folder);
}

static void seed(const char *const records[PLACES])
{
    static char text[12000];
    int used = snprintf(text, sizeof text,
                        "%cMemTotal: 8000 kB\nMemFree: 9 kB\nMemAvailable: 6000\n", 'A' + MEMINFO);
    for (int place = 0; place < PLACES; place++)
        if (records[place])
            used += snprintf(text + used, sizeof text - (size_t)used, "|%c%s", 'A' + place,
                             records[place]);
    fuzz_seed_text(text);
}

void fuzz_start(void)
{
    make_root();
    seed(
        (const char *[PLACES]){ [CGROUP] = "0::/a/b\n",
                                [V2_MAX] = "max\n",
                                [PER_GROUP + V2_HIGH] = "5000000\n",
                                [2 * PER_GROUP + V2_MAX] = "4000000\n",
                                [2 * PER_GROUP + V2_CURRENT] = "900000\n",
                                [2 * PER_GROUP + V2_STAT] = "inactive_file 500\nactive_file 1\n" });
    seed((const char *[PLACES]){ [CGROUP] = "4:memory:/a\n0::/\n",
                                 [V1_LIMIT] = "9223372036854771712\n",
                                 [PER_GROUP + V1_USAGE] = "900000\n",
                                 [PER_GROUP + V1_STAT] =
                                     "hierarchical_memory_limit 3000000\ntotal_active_file 5\n" });
    seed((const char *[PLACES]){ [CGROUP] = "5:cpu,memory:/docker/3f2a/a\n0::/../a/./b\n",
                                 [PER_GROUP + V1_LIMIT] = "1000000\n" });
    seed((const char *[PLACES]){ [STATUS] = "VmRSS:\t 900 kB\nRssAnon:\t 100 kB\nVmSwap:\t 1 kB\n",
                                 [PER_NODE] = "5",
                                 [PER_CPU] = "500K",
                                 [PER_GPU] = "1MB",
                                 [CPUS_ON_NODE] = "6",
                                 [CPUS_PER_TASK] = "2",
                                 [GPUS_ON_NODE] = "2" });
    static char status[9000];
    snprintf(status, sizeof status, "Groups:%4088d\nGroups:%4070d\nRssAnon: 123456789 kB\n", 1, 2);
    seed((const char *[PLACES]){ [STATUS] = status, [PER_NODE] = "5" });
}
