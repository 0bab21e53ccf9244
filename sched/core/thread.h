/* Starting the library's own threads. */
#ifndef TS_CORE_THREAD_H
#define TS_CORE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Returns an errno. */
static inline int ts_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    /* Signals from outside belong to the program's own threads. Faults must still be delivered. */
    sigset_t blocked;
    sigset_t callers;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return error;
}

#endif
