/* stop_signal.c: see stop_signal.h. A thread takes the signal, so there is no handler. */
#include "cli/stop_signal.h"

#include "base/clock.h"
#include "base/thread.h"

#include <signal.h>

struct wk_stop_signal {
    uint64_t patience_ns;
    void (*overdue)(void *argument);
    void *argument;
    sigset_t signals;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t signalled_ns; /* lock */
    bool finished;         /* lock */
};

static void *watch(void *argument)
{
    wk_stop_signal *stop = argument;
    int number;
    sigwait(&stop->signals, &number);

    pthread_mutex_lock(&stop->lock);
    stop->signalled_ns = wk_now_ns();
    pthread_cond_broadcast(&stop->changed);
    uint64_t deadline_ns = wk_time_after(stop->signalled_ns, 1, stop->patience_ns);
    while (!stop->finished && wk_cond_wait_until(&stop->changed, &stop->lock, deadline_ns))
        continue;
    bool finished = stop->finished;
    pthread_mutex_unlock(&stop->lock);
    if (!finished)
        stop->overdue(stop->argument);
    return NULL;
}

static void release(wk_stop_signal *stop)
{
    pthread_cond_destroy(&stop->changed);
    pthread_mutex_destroy(&stop->lock);
    free(stop);
}

wk_error *wk_stop_signal_new(uint64_t patience_ns, void (*overdue)(void *argument), void *argument,
                             wk_stop_signal **out)
{
    *out = NULL;
    wk_stop_signal *stop = malloc(sizeof *stop);
    if (!stop)
        return wk_error_no_memory();
    *stop = (wk_stop_signal){.patience_ns = patience_ns, .overdue = overdue, .argument = argument};
    pthread_mutex_init(&stop->lock, NULL);
    wk_cond_init(&stop->changed);
    sigemptyset(&stop->signals);
    sigaddset(&stop->signals, SIGTERM);
    sigaddset(&stop->signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop->signals, NULL);

    wk_error *err = wk_thread_start(&stop->thread, "whelk-signals", watch, stop);
    if (err)
        release(stop);
    else
        *out = stop;
    return err;
}

uint64_t wk_stop_signal_wait(wk_stop_signal *stop, uint64_t deadline_ns)
{
    pthread_mutex_lock(&stop->lock);
    while (!stop->signalled_ns && wk_cond_wait_until(&stop->changed, &stop->lock, deadline_ns))
        continue;
    uint64_t signalled_ns = stop->signalled_ns;
    pthread_mutex_unlock(&stop->lock);
    return signalled_ns;
}

void wk_stop_signal_free(wk_stop_signal *stop)
{
    if (!stop)
        return;
    pthread_mutex_lock(&stop->lock);
    stop->finished = true;
    if (!stop->signalled_ns)
        pthread_kill(stop->thread, SIGINT);
    pthread_cond_broadcast(&stop->changed);
    pthread_mutex_unlock(&stop->lock);
    pthread_join(stop->thread, NULL);
    release(stop);
}
