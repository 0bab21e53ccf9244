/* When MPI may be called, what its errors mean, and how to poll it. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "mpi/transport.h"

#define YIELDING_S 5e-4
#define LONGEST_SLEEP_S 2e-4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_forked;

static void note_fork(void)
{
    is_forked = true;
    pthread_mutex_init(&lock, NULL); /* the thread that held it is not in the child */
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

void ts_mpi_lock(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
}

void ts_mpi_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* Any thread may ask MPI these two at any time, and they have no way to fail. */
const char *ts_mpi_obstacle(bool is_funneled)
{
    if (is_forked)
        return "this is a forked child, and MPI belongs to its parent; call from the parent";
    int is_finalised = 0;
    MPI_Finalized(&is_finalised);
    if (is_finalised)
        return "MPI has been finalised, and cannot start again; call MPI_Finalize() last";
    int is_main = 1;
    if (is_funneled)
        MPI_Is_thread_main(&is_main);
    if (!is_main)
        return "MPI provides MPI_THREAD_FUNNELED, and another thread has initialised it; call from "
               "that thread, or ask for MPI_THREAD_SERIALIZED";
    return NULL;
}

const char *ts_mpi_explain(int code)
{
    static _Thread_local char text[MPI_MAX_ERROR_STRING];
    int length;
    if (MPI_Error_string(code, text, &length) != MPI_SUCCESS)
        snprintf(text, sizeof text, "MPI error %d", code);
    return text;
}

/* MPI moves data only while it is polled, so even the longest sleep is short. */
void ts_mpi_pause(double waited_s)
{
    double sleep_s = waited_s / 16 < LONGEST_SLEEP_S ? waited_s / 16 : LONGEST_SLEEP_S;
    ts_mpi_unlock();
    if (waited_s < YIELDING_S)
        sched_yield();
    else
        nanosleep(&(struct timespec){ 0, (long)(sleep_s * 1e9) }, NULL);
    ts_mpi_lock();
}
