/* thread.c: see thread.h. */
#include "base/thread.h"

#include "base/clock.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define STACK_BYTES ((size_t)8 << 20)

wk_error *wk_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    /* The new thread inherits this mask. Blocking a fault would make it fatal, handler or not. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    sigset_t blocked;
    sigset_t original;
    sigfillset(&blocked);
    for (size_t i = 0; i < WK_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &blocked, &original);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    pthread_attr_destroy(&attributes);
    if (failure)
        return wk_errorf(WK_UNAVAILABLE, "cannot start thread '%s': %s", name, strerror(failure));

    char short_name[16];
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(*thread, short_name);
    return NULL;
}

void wk_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool wk_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    if (deadline_ns == WK_NEVER)
        return pthread_cond_wait(cond, lock) == 0;
    struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / WK_SECOND),
                                .tv_nsec = (long)(deadline_ns % WK_SECOND)};
    return pthread_cond_timedwait(cond, lock, &deadline) != ETIMEDOUT;
}
