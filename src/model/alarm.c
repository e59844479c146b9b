/* alarm.c: see alarm.h. */
#include "model/alarm.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sys/prctl.h>

struct wk_alarms {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_cond_t fired;
    wk_heap armed;          /* lock */
    const wk_alarm *firing; /* lock; only ever compared, as its callback may have freed it */
    bool stopping;          /* lock */
};

static void *run(void *argument)
{
    wk_alarms *alarms = argument;
    prctl(PR_SET_TIMERSLACK, WK_US); /* the default of 50 us is as long as many a queue delay */
    pthread_mutex_lock(&alarms->lock);
    while (!alarms->stopping) {
        wk_heap_node *next = alarms->armed.min;
        if (!next || next->key > wk_now_ns()) {
            wk_cond_wait_until(&alarms->changed, &alarms->lock, next ? next->key : WK_NEVER);
            continue;
        }
        wk_alarm *alarm = WK_CONTAINER_OF(next, wk_alarm, node);
        wk_heap_remove(&alarms->armed, next);
        alarms->firing = alarm;
        pthread_mutex_unlock(&alarms->lock);
        alarm->fire(alarm);
        pthread_mutex_lock(&alarms->lock);
        alarms->firing = NULL;
        pthread_cond_broadcast(&alarms->fired);
    }
    pthread_mutex_unlock(&alarms->lock);
    return NULL;
}

static void destroy(wk_alarms *alarms)
{
    pthread_cond_destroy(&alarms->fired);
    pthread_cond_destroy(&alarms->changed);
    pthread_mutex_destroy(&alarms->lock);
    free(alarms);
}

wk_error *wk_alarms_new(const char *name, wk_alarms **out)
{
    *out = NULL;
    wk_alarms *alarms = wk_zalloc(sizeof *alarms);
    if (!alarms)
        return wk_error_no_memory();
    pthread_mutex_init(&alarms->lock, NULL);
    wk_cond_init(&alarms->changed);
    wk_cond_init(&alarms->fired);
    wk_error *err = wk_thread_start(&alarms->thread, name, run, alarms);
    if (err)
        destroy(alarms);
    else
        *out = alarms;
    return err;
}

void wk_alarms_free(wk_alarms *alarms)
{
    if (!alarms)
        return;
    pthread_mutex_lock(&alarms->lock);
    alarms->stopping = true;
    pthread_cond_signal(&alarms->changed);
    pthread_mutex_unlock(&alarms->lock);
    pthread_join(alarms->thread, NULL);
    destroy(alarms);
}

void wk_alarm_arm(wk_alarms *alarms, wk_alarm *alarm, uint64_t due_ns)
{
    pthread_mutex_lock(&alarms->lock);
    if (!wk_heap_has(&alarms->armed, &alarm->node) || due_ns < alarm->node.key) {
        wk_heap_remove(&alarms->armed, &alarm->node);
        wk_heap_insert(&alarms->armed, &alarm->node, due_ns);
        if (alarms->armed.min == &alarm->node)
            pthread_cond_signal(&alarms->changed);
    }
    pthread_mutex_unlock(&alarms->lock);
}

void wk_alarm_stop(wk_alarms *alarms, wk_alarm *alarm)
{
    pthread_mutex_lock(&alarms->lock);
    while (alarms->firing == alarm)
        pthread_cond_wait(&alarms->fired, &alarms->lock);
    wk_heap_remove(&alarms->armed, &alarm->node);
    pthread_mutex_unlock(&alarms->lock);
}
