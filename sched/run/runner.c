#include "run/runner.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/thread.h"
#include "device/sim/sim.h"
#include "run/worker.h"

#define PROGRESS_INTERVAL_S 0.05
/* Letters move only while they are asked after. */
#define TEAM_INTERVAL_S 0.002

typedef struct seat {
    ts_runner *runner;
    ts_worker worker;
    pthread_t thread;
    bool has_thread;
    int number;    /* of its device, in the plan */
    bool has_work; /* for its thread */
} seat;

struct ts_runner {
    pthread_mutex_t lock; /* over all below, and each seat's work */
    pthread_cond_t work_waiting, work_done;
    bool closing;
    ts_job *job;
    const ts_strand *strands; /* of the current stretch */
    int strand_count;
    int busy;
    ts_status status;
    char message[TS_MESSAGE_BYTES];
    int count;
    seat seats[];
};

/* Runs strands, and keeps their failure if it is the first. A device's fault outranks a lack of
 * memory, since only the latter may be tried again. */
static void work(seat *s)
{
    ts_runner *runner = s->runner;
    ts_status status =
        ts_worker_run(&s->worker, runner->job, s->number, runner->strands, runner->strand_count);
    if (status == TS_OK || status == TS_ERR_CANCELLED)
        return;
    runner->job->stopping = true;
    pthread_mutex_lock(&runner->lock);
    if (runner->status == TS_OK || (runner->status == TS_ERR_MEMORY && status != TS_ERR_MEMORY)) {
        runner->status = status;
        snprintf(runner->message, sizeof runner->message, "%s", ts_error_message());
    }
    pthread_mutex_unlock(&runner->lock);
}

static void *serve(void *argument)
{
    seat *s = argument;
    ts_runner *runner = s->runner;
    pthread_mutex_lock(&runner->lock);
    while (!runner->closing) {
        if (!s->has_work) {
            pthread_cond_wait(&runner->work_waiting, &runner->lock);
            continue;
        }
        pthread_mutex_unlock(&runner->lock);
        work(s);
        pthread_mutex_lock(&runner->lock);
        s->has_work = false;
        runner->busy--;
        pthread_cond_signal(&runner->work_done);
    }
    pthread_mutex_unlock(&runner->lock);
    return NULL;
}

static ts_status start_thread(seat *s)
{
    if (s->has_thread)
        return TS_OK;
    int error = ts_thread_start(&s->thread, serve, s);
    if (error)
        return ts_fail(TS_ERR_DEVICE, "cannot start a thread for %s: %s; use fewer devices",
                       s->worker.device->name, strerror(error));
    s->has_thread = true;
    return TS_OK;
}

ts_status ts_runner_create(ts_device *const *devices, int count, ts_runner **out)
{
    ts_runner *runner = *out = ts_calloc(1, sizeof *runner + (size_t)count * sizeof(seat));
    if (!runner)
        return TS_ERR_MEMORY;
    pthread_mutex_init(&runner->lock, NULL);
    pthread_cond_init(&runner->work_waiting, NULL);
    ts_condition_init(&runner->work_done);

    runner->count = count;
    for (int i = 0; i < count; i++) {
        runner->seats[i].runner = runner;
        runner->seats[i].worker.device = devices[i];
    }
    return TS_OK;
}

ts_status ts_runner_settle(ts_runner *runner)
{
    for (int i = 0; i < runner->count; i++)
        TS_TRY(ts_worker_settle(&runner->seats[i].worker));
    return TS_OK;
}

/* Each worker's own waits have deadlines, so this one ends too. */
static void await_workers(ts_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    while (runner->busy > 0) {
        struct timespec until =
            ts_time_after(runner->job->team ? TEAM_INTERVAL_S : PROGRESS_INTERVAL_S);
        pthread_cond_timedwait(&runner->work_done, &runner->lock, &until);
        pthread_mutex_unlock(&runner->lock);
        ts_job_report_progress(runner->job);
        pthread_mutex_lock(&runner->lock);
    }
    pthread_mutex_unlock(&runner->lock);
}

static seat *seat_of(ts_runner *runner, int device)
{
    return &runner->seats[runner->job->devices[device]];
}

static void run_stretch(ts_runner *runner, const ts_strand *strands, int count)
{
    bool caller_works = false;
    pthread_mutex_lock(&runner->lock);
    runner->strands = strands;
    runner->strand_count = count;
    for (const ts_strand *strand = strands; strand < strands + count; strand++) {
        seat *s = seat_of(runner, strand->device);
        s->number = strand->device;
        caller_works |= strand->device == 0;
        runner->busy += strand->device > 0 && !s->has_work;
        s->has_work = strand->device > 0;
    }
    if (runner->busy > 0)
        pthread_cond_broadcast(&runner->work_waiting);
    pthread_mutex_unlock(&runner->lock);

    if (caller_works)
        work(seat_of(runner, 0));
    await_workers(runner);
}

/* A *stretch* is a run of phases with no barrier between them, since each device's own streams keep
 * all the order that it needs: only one device has steps in it, or none shares memory.
 * An early phase needs no barrier before it. */
static int measure_stretch(const ts_plan *plan, const ts_strand *first)
{
    const ts_strand *end = plan->strands.at + plan->strands.count;
    const ts_strand *phase = first;
    bool has_others = false;
    bool shares_memory = false;
    for (const ts_strand *s = first; s < end; s++) {
        phase = s->phase == phase->phase ? phase : s;
        has_others |= s->device != first->device;
        shares_memory |= s->shares_memory;
        if (has_others && shares_memory && phase != first && !s->is_early)
            return (int)(phase - first);
    }
    return (int)(end - first);
}

static ts_status mind_ranks(void *job)
{
    ts_job_mind_ranks(job);
    return TS_OK;
}

static ts_status note_barrier(const ts_runner *runner)
{
    for (int i = 0; i < runner->count; i++)
        TS_TRY(ts_sim_note(runner->seats[i].worker.device,
                           (ts_deed){ "barrier", .kind = TS_DEED_BARRIER, .lane = TS_LANE_HOST }));
    return TS_OK;
}

static ts_status run_stretches(ts_runner *runner, ts_job *job)
{
    const ts_plan *plan = job->plan;
    for (int device = 1; device < plan->device_count; device++)
        TS_TRY(start_thread(&runner->seats[job->devices[device]]));
    runner->job = job;
    runner->status = TS_OK;

    for (int64_t first = 0, count = 0; first < plan->strands.count && !job->stopping;
         first += count) {
        count = measure_stretch(plan, &plan->strands.at[first]);
        run_stretch(runner, &plan->strands.at[first], (int)count);
        if (job->is_simulated && plan->device_count > 1)
            TS_TRY(note_barrier(runner));
    }
    ts_site_leave();
    if (plan->device_count > 1) /* the last tile may have been another thread's */
        ts_job_report_progress(job);

    if (runner->status != TS_OK)
        return ts_fail(runner->status, "%s", runner->message);
    if (job->stopping && !job->was_told)
        return ts_fail(TS_ERR_CANCELLED, "cancelled by the progress callback");
    return TS_OK;
}

ts_status ts_runner_run(ts_runner *runner, ts_job *job)
{
    if (!job->team)
        return run_stretches(runner, job);
    ts_team_watch(job->team, (ts_watch){ mind_ranks, job });
    ts_status status = run_stretches(runner, job);
    if (status != TS_OK)
        job->stopping = true;
    ts_job_mind_ranks(job);
    ts_status caught_up = ts_team_is_lost(job->team) ? TS_OK : ts_post_catch_up(job);
    ts_team_watch(job->team, (ts_watch){ 0 });
    return caught_up != TS_OK ? caught_up : status;
}

void ts_runner_destroy(ts_runner *runner)
{
    if (!runner)
        return;
    pthread_mutex_lock(&runner->lock);
    runner->closing = true;
    pthread_cond_broadcast(&runner->work_waiting);
    pthread_mutex_unlock(&runner->lock);

    for (seat *s = runner->seats; s < runner->seats + runner->count; s++) {
        if (s->has_thread)
            pthread_join(s->thread, NULL);
        ts_worker_release(&s->worker);
    }
    pthread_cond_destroy(&runner->work_done);
    pthread_cond_destroy(&runner->work_waiting);
    pthread_mutex_destroy(&runner->lock);
    ts_free(runner);
}
