#include "standins/driver/state.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MESSAGE_BYTES 400
#define PRINTED_VIOLATIONS 20

standin_state standin;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int lock_depth;
static const char *current_call;
static char first_violation[MESSAGE_BYTES];
static uint64_t first_seed, random_state;

int standin_lock(const char *call)
{
    if (lock_depth++ == 0) {
        pthread_mutex_lock(&mutex);
        current_call = call;
    }
    return 0;
}

void standin_unlock(const int *token)
{
    (void)token;
    if (--lock_depth == 0)
        pthread_mutex_unlock(&mutex);
}

void standin_pause(void)
{
    const char *call = current_call;
    pthread_mutex_unlock(&mutex);
    usleep(100);
    pthread_mutex_lock(&mutex);
    current_call = call;
}

static void print(const char *message)
{
    fprintf(stderr, "CUDA stand-in (seed %" PRIu64 "): %s\n", first_seed, message);
}

void standin_violation(const char *format, ...)
{
    /* Only cuDNN's stand-in comes here without the lock. */
    STANDIN_LOCK_AS("cuDNN");
    char message[MESSAGE_BYTES];
    int length = snprintf(message, sizeof message, "%s: ", current_call);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + length, sizeof message - length, format, arguments);
    va_end(arguments);

    if (standin.counters.violations++ == 0)
        snprintf(first_violation, sizeof first_violation, "%s", message);
    if (standin.counters.violations <= PRINTED_VIOLATIONS)
        print(message);
}

void standin_fatal(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print(message);
    abort();
}

const char *standin_first_violation(void)
{
    STANDIN_LOCK();
    return first_violation;
}

int64_t standin_clear_violations(void)
{
    STANDIN_LOCK();
    int64_t count = standin.counters.violations;
    standin.counters.violations = 0;
    first_violation[0] = '\0';
    return count;
}

void standin_seed(uint64_t seed)
{
    STANDIN_LOCK();
    first_seed = random_state = seed;
}

/* SplitMix64. */
uint32_t standin_random(uint32_t count)
{
    random_state += 0x9e3779b97f4a7c15U;
    uint64_t bits = random_state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return (uint32_t)(((bits >> 32) * count) >> 32);
}

void *standin_calloc(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        standin_fatal("cannot allocate %zu host bytes", bytes);
    return memory;
}

bool standin_injection_fires(standin_injection *injection, int device)
{
    if (injection->device != -1 && injection->device != device)
        return false;
    if (injection->countdown <= 0 || --injection->countdown > 0)
        return false;
    standin.counters.injected_failures++;
    return true;
}

bool standin_injected(int device, standin_call call, standin_failure *failure)
{
    standin.counters.calls[call]++;
    *failure = standin.injections[call].failure;
    return standin_injection_fires(&standin.injections[call], device);
}

bool standin_fails_with(standin_failure failure)
{
    STANDIN_LOCK();
    return standin.any_injection.failure == failure &&
           standin_injection_fires(&standin.any_injection, -1);
}

static uint64_t setting(const char *name, uint64_t fallback, uint64_t most)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (errno || *end || *text == '-' || value > most)
        standin_fatal("%s is \"%s\", not a whole number from 0 to %" PRIu64, name, text, most);
    return value;
}

/* As in the driver, the list ends at the first entry that names no GPU, and one that names a GPU
 * twice hides them all. */
static void show_devices(int installed)
{
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    if (!text)
        text = "0,1,2,3,4,5,6,7";
    for (unsigned shown = 0;;) {
        char *end;
        long board = strtol(text, &end, 10);
        if (end == text || board < 0 || board >= installed)
            return;
        if (shown >> board & 1) {
            standin.devices = 0;
            return;
        }
        shown |= 1U << board;
        standin.boards[standin.devices++] = (int)board;
        text = end + (*end == ',');
    }
}

static void before_fork(void)
{
    standin_lock("fork");
}

static void in_parent(void)
{
    standin_unlock(NULL);
}

static void in_child(void)
{
    standin.forked = standin.initialised;
    standin_clear_violations();
    standin_unlock(NULL);
}

__attribute__((constructor)) static void start(void)
{
    standin_seed(setting("TS_STANDIN_SEED", 1, UINT64_MAX));
    show_devices((int)setting("TS_STANDIN_DEVICES", 4, STANDIN_MAX_DEVICES));
    standin.total_bytes = (int64_t)setting("TS_STANDIN_MEMORY", (uint64_t)4 << 30, INT64_MAX / 4);
    pthread_atfork(before_fork, in_parent, in_child);
}

static void check_leak(int64_t count, const char *what)
{
    if (count != 0)
        standin_violation("%" PRId64 " %s leaked", count, what);
}

/* The library cannot be unloaded, so this runs when the process ends. */
__attribute__((destructor)) static void at_exit(void)
{
    STANDIN_LOCK();
    const standin_counters *counters = &standin.counters;
    if (!standin.forked) {
        check_leak(counters->allocations, "device allocations");
        check_leak(counters->pinned_bytes, "pinned bytes");
        check_leak(counters->streams, "streams");
        check_leak(counters->events, "events");
        check_leak(counters->modules, "modules");
        check_leak(counters->dnn_handles, "cuDNN handles");
        check_leak(counters->dnn_descriptors, "cuDNN descriptors");
        check_leak(counters->nccl_communicators, "NCCL communicators");
    }
    if (counters->violations == 0)
        return;
    fprintf(stderr, "CUDA stand-in: failing for %" PRId64 " violations. The first was %s\n",
            counters->violations, first_violation);
    fflush(NULL);
    _exit(EXIT_FAILURE);
}
