#include "api/options.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/ranks.h"
#include "core/growable.h"
#include "mem/budget.h"

#define MAX_THREADS 4096
#define DEFAULT_TIMEOUT_S 600

/* A variable that is set to nothing counts as unset. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static ts_status read_budget(const char *option, const char *name, ts_budget *budget)
{
    TS_TRY(ts_budget_check(option, *budget));
    if (budget->bytes || budget->fraction > 0 || !variable(name) ||
        ts_budget_parse(variable(name), budget) == TS_OK)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "%s: %s", name, ts_error_message());
}

static ts_status read_threads(int32_t *threads)
{
    const char *text = variable("TILESPILL_THREADS");
    if (*threads < 0 || *threads > MAX_THREADS)
        return ts_fail(TS_ERR_ARGUMENT, "threads is %d; give 1 to %d, or 0 for the default",
                       *threads, MAX_THREADS);
    if (*threads == 0 && text) {
        char *end;
        long value = strtol(text, &end, 10);
        if (*end || value < 1 || value > MAX_THREADS)
            return ts_fail(TS_ERR_ARGUMENT,
                           "TILESPILL_THREADS is \"%.40s\"; give a whole number from 1 to %d", text,
                           MAX_THREADS);
        *threads = (int32_t)value;
    }
    if (*threads == 0)
        *threads = omp_get_max_threads();
    return TS_OK;
}

/* OpenMP's threads do not survive a fork, but its record of them does, so a team would wait for
 * them for ever. */
static bool was_forked_after_a_context(void)
{
    static _Atomic pid_t first_process;
    pid_t known = 0;
    return !atomic_compare_exchange_strong(&first_process, &known, getpid()) && known != getpid();
}

static ts_status read_spill_directory(ts_settings *settings)
{
    const char *given = settings->options.spill_directory;
    bool is_given = given && *given;
    const char *path = is_given ? given : variable("TILESPILL_SPILL_DIR");
    size_t length = path ? strlen(path) : 0;
    if (length >= sizeof settings->spill_directory)
        return ts_fail(TS_ERR_ARGUMENT, "%s has %zu bytes; give a path of fewer than %d",
                       is_given ? "spill_directory" : "TILESPILL_SPILL_DIR", length, PATH_MAX);
    memcpy(settings->spill_directory, path ? path : "", length + 1);
    settings->options.spill_directory = NULL;
    return TS_OK;
}

ts_status ts_settings_take(const ts_context_options *theirs, ts_settings *out)
{
    ts_context_options *options = &out->options;
    TS_TRY(ts_growable_read("options", theirs, options, sizeof *options));
    if (options->ranks && options->ranks->version != TS_RANKS_VERSION)
        return ts_fail(TS_ERR_ARGUMENT,
                       "ranks is not of tilespill %s; make it with that release's libtilespill-mpi",
                       ts_version());
    return TS_OK;
}

double ts_settings_timeout_s(const ts_settings *settings)
{
    return settings->options.timeout_s > 0 ? settings->options.timeout_s : DEFAULT_TIMEOUT_S;
}

ts_status ts_settings_complete(ts_settings *out)
{
    ts_context_options *options = &out->options;
    TS_TRY(read_budget("device_budget", "TILESPILL_DEVICE_MEMORY", &options->device_budget));
    TS_TRY(read_budget("host_budget", "TILESPILL_HOST_MEMORY", &options->host_budget));
    out->states_threads =
        options->threads || variable("TILESPILL_THREADS") || variable("OMP_NUM_THREADS");
    TS_TRY(read_threads(&options->threads));
    if (was_forked_after_a_context())
        options->threads = 1;
    TS_TRY(read_spill_directory(out));
    if (!(options->timeout_s >= 0))
        return ts_fail(TS_ERR_ARGUMENT, "timeout_s is %g; give seconds, or 0 for the default",
                       options->timeout_s);
    if (!options->allocate != !options->release)
        return ts_fail(TS_ERR_ARGUMENT,
                       "only one of allocate and release is set; set both or none");
    if (options->sharing != TS_SHARE_SAMPLE && options->sharing != TS_SHARE_WEIGHTS)
        return ts_fail(TS_ERR_ARGUMENT, "sharing is %lld; give TS_SHARE_SAMPLE or TS_SHARE_WEIGHTS",
                       (long long)options->sharing);

    options->timeout_s = ts_settings_timeout_s(out);
    if (!options->trace_path)
        options->trace_path = variable("TILESPILL_TRACE");
    out->devices_origin = options->devices ? "the devices option" : "TILESPILL_DEVICES";
    if (!options->devices)
        options->devices = variable("TILESPILL_DEVICES");
    if (!options->devices)
        options->devices = "auto";
    const char *check = variable("TILESPILL_CHECK_PLANS");
    out->check_plans = check && strcmp(check, "0") != 0;
    return TS_OK;
}
