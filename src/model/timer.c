/* timer.c: see timer.h. */
#include "model/timer.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sys/prctl.h>

struct wk_timers {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_cond_t fired;
    wk_heap armed;          /* lock */
    const wk_timer *firing; /* lock; only ever compared, as its callback may have freed it */
    bool stopping;          /* lock */
};

static void *run(void *argument)
{
    wk_timers *timers = argument;
    prctl(PR_SET_TIMERSLACK, WK_US); /* the default of 50 us is as long as many a queue delay */
    pthread_mutex_lock(&timers->lock);
    while (!timers->stopping) {
        wk_heap_node *next = timers->armed.min;
        if (!next || next->key > wk_now_ns()) {
            wk_cond_wait_until(&timers->changed, &timers->lock, next ? next->key : WK_NEVER);
            continue;
        }
        wk_timer *timer = WK_CONTAINER_OF(next, wk_timer, node);
        wk_heap_remove(&timers->armed, next);
        timers->firing = timer;
        pthread_mutex_unlock(&timers->lock);
        timer->fire(timer);
        pthread_mutex_lock(&timers->lock);
        timers->firing = NULL;
        pthread_cond_broadcast(&timers->fired);
    }
    pthread_mutex_unlock(&timers->lock);
    return NULL;
}

static void destroy(wk_timers *timers)
{
    pthread_cond_destroy(&timers->fired);
    pthread_cond_destroy(&timers->changed);
    pthread_mutex_destroy(&timers->lock);
    free(timers);
}

wk_error *wk_timers_new(const char *name, wk_timers **out)
{
    *out = NULL;
    wk_timers *timers = wk_zalloc(sizeof *timers);
    if (!timers)
        return wk_error_no_memory();
    pthread_mutex_init(&timers->lock, NULL);
    wk_cond_init(&timers->changed);
    wk_cond_init(&timers->fired);
    wk_error *err = wk_thread_start(&timers->thread, name, run, timers);
    if (err)
        destroy(timers);
    else
        *out = timers;
    return err;
}

void wk_timers_free(wk_timers *timers)
{
    if (!timers)
        return;
    pthread_mutex_lock(&timers->lock);
    timers->stopping = true;
    pthread_cond_signal(&timers->changed);
    pthread_mutex_unlock(&timers->lock);
    pthread_join(timers->thread, NULL);
    destroy(timers);
}

void wk_timer_arm(wk_timers *timers, wk_timer *timer, uint64_t due_ns)
{
    pthread_mutex_lock(&timers->lock);
    if (!wk_heap_has(&timers->armed, &timer->node) || due_ns < timer->node.key) {
        wk_heap_remove(&timers->armed, &timer->node);
        wk_heap_insert(&timers->armed, &timer->node, due_ns);
        if (timers->armed.min == &timer->node)
            pthread_cond_signal(&timers->changed);
    }
    pthread_mutex_unlock(&timers->lock);
}

void wk_timer_stop(wk_timers *timers, wk_timer *timer)
{
    pthread_mutex_lock(&timers->lock);
    while (timers->firing == timer)
        pthread_cond_wait(&timers->fired, &timers->lock);
    wk_heap_remove(&timers->armed, &timer->node);
    pthread_mutex_unlock(&timers->lock);
}
