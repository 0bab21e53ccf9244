#include "host/site.h"

#include <omp.h>

static _Thread_local struct {
    bool is_bound;
    cpu_set_t before, now;
    int team; /* the size of the team that this thread has bound, or 0 */
} self;

/* OpenMP keeps its threads from one region to the next, so each must bind itself. With OMP_DYNAMIC
 * it would leave some out. */
static void on_each_thread(int threads, void (*work)(const cpu_set_t *), const cpu_set_t *cpus)
{
    int is_dynamic = omp_get_dynamic();
    omp_set_dynamic(0);
#pragma omp parallel num_threads(threads) if (threads > 1)
    work(cpus);
    omp_set_dynamic(is_dynamic);
}

static void bind_self(const cpu_set_t *cpus)
{
    self.is_bound = self.is_bound || sched_getaffinity(0, sizeof self.before, &self.before) == 0;
    if (self.is_bound)
        sched_setaffinity(0, sizeof *cpus, cpus);
}

void ts_site_enter(const ts_site *site, int threads)
{
    if (site->binds_threads && self.team == threads && CPU_EQUAL(&self.now, &site->cpus))
        return;
    ts_site_leave();
    if (!site->binds_threads)
        return;
    on_each_thread(threads, bind_self, &site->cpus);
    self.now = site->cpus;
    self.team = self.is_bound ? threads : 0;
}

/* A thread that OpenMP has started in the meantime inherited the binding, and gets its leader's. */
static void unbind_self(const cpu_set_t *leaders)
{
    sched_setaffinity(0, sizeof *leaders, self.is_bound ? &self.before : leaders);
    self.is_bound = false;
}

void ts_site_leave(void)
{
    if (self.team > 0)
        on_each_thread(self.team, unbind_self, &self.before);
    self.team = 0;
}
