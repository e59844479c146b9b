/* throttle.c: see throttle.h. */
#include "ensemble/throttle.h"

#include "base/clock.h"
#include "base/thread.h"

/* A producer goes on after this long, in case a waiting step needs its thread or its resources. */
#define LONGEST_WAIT_NS (5000 * WK_MS)

typedef struct {
    uint32_t taken_count;
    wk_list waiting; /* empty unless every place is taken */
} places;

struct wk_throttle {
    uint32_t limit;
    wk_alarms *alarms;
    wk_alarm alarm;
    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t run_cleared;
    wk_list dismissed;
    places steps[];
};

static void launch_dismissed(wk_alarm *alarm)
{
    wk_throttle *throttle = WK_CONTAINER_OF(alarm, wk_throttle, alarm);
    wk_list jobs;
    wk_list_init(&jobs);
    pthread_mutex_lock(&throttle->lock);
    wk_list_splice(&jobs, &throttle->dismissed);
    pthread_mutex_unlock(&throttle->lock);
    wk_jobs_launch(&jobs, false);
}

wk_error *wk_throttle_new(wk_alarms *alarms, uint32_t step_count, uint32_t limit, wk_throttle **out)
{
    wk_throttle *throttle = *out = wk_zalloc(sizeof *throttle + step_count * sizeof(places));
    if (!throttle)
        return wk_error_no_memory();
    throttle->limit = limit;
    throttle->alarms = alarms;
    throttle->alarm.fire = launch_dismissed;
    pthread_mutex_init(&throttle->lock, NULL);
    wk_cond_init(&throttle->run_cleared);
    wk_list_init(&throttle->dismissed);
    for (uint32_t i = 0; i < step_count; i++)
        wk_list_init(&throttle->steps[i].waiting);
    return NULL;
}

void wk_throttle_free(wk_throttle *throttle)
{
    if (!throttle)
        return;
    wk_alarm_stop(throttle->alarms, &throttle->alarm);
    pthread_cond_destroy(&throttle->run_cleared);
    pthread_mutex_destroy(&throttle->lock);
    free(throttle);
}

bool wk_throttle_enter(wk_throttle *throttle, wk_job *job)
{
    wk_run *run = job->run;
    places *step = &throttle->steps[job->step];
    job->has_waited = true;
    pthread_mutex_lock(&throttle->lock);
    job->has_place = step->taken_count < throttle->limit;
    step->taken_count += job->has_place;
    bool goes_on =
        job->has_place || atomic_load(&run->has_failed) || atomic_load(&run->is_cancelled);
    if (!goes_on) {
        wk_list_append(&step->waiting, &job->queued);
        job->is_throttled = true;
        run->throttled_count++;
    }
    pthread_mutex_unlock(&throttle->lock);
    return goes_on;
}

static void move_out(wk_throttle *throttle, wk_job *job, wk_list *to)
{
    wk_list_remove(&job->queued);
    wk_list_append(to, &job->queued);
    job->is_throttled = false;
    if (--job->run->throttled_count == 0)
        pthread_cond_broadcast(&throttle->run_cleared);
}

void wk_throttle_leave(wk_throttle *throttle, const wk_job *job)
{
    places *step = &throttle->steps[job->step];
    wk_list next;
    wk_list_init(&next);
    pthread_mutex_lock(&throttle->lock);
    if (wk_list_empty(&step->waiting)) {
        step->taken_count--;
    } else {
        wk_job *heir = WK_CONTAINER_OF(step->waiting.next, wk_job, queued);
        heir->has_place = true;
        move_out(throttle, heir, &next);
    }
    pthread_mutex_unlock(&throttle->lock);
    wk_jobs_launch(&next, false);
}

void wk_throttle_dismiss(wk_throttle *throttle, wk_run *run)
{
    pthread_mutex_lock(&throttle->lock);
    if (run->throttled_count)
        wk_alarm_arm(throttle->alarms, &throttle->alarm, 0);
    wk_list_each (link, &run->jobs) {
        wk_job *job = WK_CONTAINER_OF(link, wk_job, link);
        if (job->is_throttled)
            move_out(throttle, job, &throttle->dismissed);
    }
    pthread_mutex_unlock(&throttle->lock);
}

void wk_throttle_await(wk_throttle *throttle, const wk_run *run)
{
    uint64_t deadline_ns = wk_now_ns() + LONGEST_WAIT_NS;
    pthread_mutex_lock(&throttle->lock);
    while (run->throttled_count &&
           wk_cond_wait_until(&throttle->run_cleared, &throttle->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&throttle->lock);
}
