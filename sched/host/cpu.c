#include "host/cpu.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/integer.h"

static _Atomic int isa_limit = TS_ISAS;

ts_isa ts_cpu_isa(void)
{
    ts_isa isa = TS_ISA_PORTABLE;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        isa = __builtin_cpu_supports("avx512f") ? TS_ISA_AVX512 : TS_ISA_AVX2;
#endif
    return (ts_isa)ts_min(isa, isa_limit);
}

void ts_cpu_limit_isa(ts_isa isa)
{
    isa_limit = (int)isa;
}

int64_t ts_cpu_cache_bytes(int threads)
{
    int64_t own = 0;
    int64_t shared = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    own = sysconf(_SC_LEVEL2_CACHE_SIZE);
    shared = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
    /* A virtual machine sees the whole of a last-level cache that it shares with its neighbours. */
    return threads * ts_max(own, TS_MIB / 2) + ts_clamp(shared, 0, 4 * TS_MIB * threads);
}

void ts_cpu_model(char *model, int size)
{
    snprintf(model, (size_t)size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        const char *value = strstr(line, ": ");
        if (value && strstr(line, "model name") == line) {
            snprintf(model, (size_t)size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(file);
}
