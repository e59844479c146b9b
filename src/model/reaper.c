/* reaper.c: one thread starts and joins the others, so that an event loop does neither. */
#include "model/reaper.h"

#include "base/thread.h"
#include "telemetry/log.h"

struct wk_reaper {
    wk_alarms *alarms;
    pthread_mutex_t lock;
    pthread_cond_t joined;
    size_t hand_count; /* lock */
};

/* A chore's thread. */
typedef struct {
    wk_reaper *reaper;
    wk_chore *chore;
    pthread_t thread;
    wk_alarm ended;
} hand;

wk_error *wk_reaper_new(wk_reaper **out)
{
    wk_reaper *reaper = *out = malloc(sizeof *reaper);
    if (!reaper)
        return wk_error_no_memory();
    *reaper = (wk_reaper){.lock = PTHREAD_MUTEX_INITIALIZER, .joined = PTHREAD_COND_INITIALIZER};
    wk_error *err = wk_alarms_new("whelk-reaper", &reaper->alarms);
    if (err) {
        wk_reaper_free(reaper);
        *out = NULL;
    }
    return err;
}

void wk_reaper_free(wk_reaper *reaper)
{
    if (!reaper)
        return;
    pthread_mutex_lock(&reaper->lock);
    while (reaper->hand_count)
        pthread_cond_wait(&reaper->joined, &reaper->lock);
    pthread_mutex_unlock(&reaper->lock);
    wk_alarms_free(reaper->alarms);
    pthread_cond_destroy(&reaper->joined);
    pthread_mutex_destroy(&reaper->lock);
    free(reaper);
}

static void *work(void *argument)
{
    hand *self = argument;
    self->chore->run(self->chore);
    wk_alarm_arm(self->reaper->alarms, &self->ended, 0);
    return NULL;
}

static void on_ended(wk_alarm *ended)
{
    hand *self = WK_CONTAINER_OF(ended, hand, ended);
    wk_reaper *reaper = self->reaper;
    pthread_join(self->thread, NULL);
    free(self);
    pthread_mutex_lock(&reaper->lock);
    reaper->hand_count--;
    pthread_cond_signal(&reaper->joined);
    pthread_mutex_unlock(&reaper->lock);
}

static wk_error *start_hand(wk_reaper *reaper, wk_chore *chore)
{
    hand *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (hand){.reaper = reaper, .chore = chore, .ended.fire = on_ended};
    pthread_mutex_lock(&reaper->lock); /* so it is counted before its end can be seen */
    wk_error *err = wk_thread_start(&self->thread, "whelk-unload", work, self);
    reaper->hand_count += !err;
    pthread_mutex_unlock(&reaper->lock);
    if (err)
        free(self);
    return err;
}

static void on_added(wk_alarm *alarm)
{
    wk_chore *chore = WK_CONTAINER_OF(alarm, wk_chore, alarm);
    wk_error *err = start_hand(chore->reaper, chore);
    if (!err)
        return;
    WK_LOG_FAILURE(err, "unloading one model at a time");
    chore->run(chore);
}

void wk_reaper_add(wk_reaper *reaper, wk_chore *chore)
{
    chore->reaper = reaper;
    chore->alarm.fire = on_added;
    wk_alarm_arm(reaper->alarms, &chore->alarm, 0);
}
