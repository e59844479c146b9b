/* turnstile.c: see turnstile.h. */
#include "ensemble/turnstile.h"

#include "base/clock.h"
#include "base/thread.h"

/* A producer goes on after this long, in case a waiting step needs its thread or its resources. */
#define LONGEST_WAIT_NS (5000 * WK_MS)

typedef struct {
    uint32_t taken_count;
    wk_list waiting; /* empty unless every place is taken */
} places;

struct wk_turnstile {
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
    wk_turnstile *turnstile = WK_CONTAINER_OF(alarm, wk_turnstile, alarm);
    wk_list jobs;
    wk_list_init(&jobs);
    pthread_mutex_lock(&turnstile->lock);
    wk_list_splice(&jobs, &turnstile->dismissed);
    pthread_mutex_unlock(&turnstile->lock);
    wk_jobs_launch(&jobs, false);
}

wk_error *wk_turnstile_new(wk_alarms *alarms, uint32_t step_count, uint32_t limit,
                           wk_turnstile **out)
{
    wk_turnstile *turnstile = *out = wk_zalloc(sizeof *turnstile + step_count * sizeof(places));
    if (!turnstile)
        return wk_error_no_memory();
    turnstile->limit = limit;
    turnstile->alarms = alarms;
    turnstile->alarm.fire = launch_dismissed;
    pthread_mutex_init(&turnstile->lock, NULL);
    wk_cond_init(&turnstile->run_cleared);
    wk_list_init(&turnstile->dismissed);
    for (uint32_t i = 0; i < step_count; i++)
        wk_list_init(&turnstile->steps[i].waiting);
    return NULL;
}

void wk_turnstile_free(wk_turnstile *turnstile)
{
    if (!turnstile)
        return;
    wk_alarm_stop(turnstile->alarms, &turnstile->alarm);
    pthread_cond_destroy(&turnstile->run_cleared);
    pthread_mutex_destroy(&turnstile->lock);
    free(turnstile);
}

static bool has_stopped(const wk_run *run)
{
    return atomic_load(&run->has_failed) || atomic_load(&run->is_cancelled);
}

/* A shared line would not do for a step that keeps sequences: its places would go to those in the
 * model's backlog, and keep out the requests that end the others. */
static bool is_unqueued(const wk_job *job)
{
    return job->run->ensemble->graph.steps[job->step].keeps_sequences;
}

bool wk_turnstile_enter(wk_turnstile *turnstile, wk_job *job)
{
    wk_run *run = job->run;
    places *step = &turnstile->steps[job->step];
    job->has_waited = true;
    pthread_mutex_lock(&turnstile->lock);
    if (is_unqueued(job)) {
        job->has_place = true;
        run->backlog += ++run->stages[job->step].unqueued_count > turnstile->limit;
    } else {
        job->has_place = step->taken_count < turnstile->limit;
        step->taken_count += job->has_place;
    }
    bool goes_on = job->has_place || has_stopped(run);
    if (!goes_on) {
        wk_list_append(&step->waiting, &job->queued);
        job->is_waiting = true;
        run->backlog++;
    }
    pthread_mutex_unlock(&turnstile->lock);
    return goes_on;
}

static void shorten_backlog(wk_turnstile *turnstile, wk_run *run)
{
    if (--run->backlog == 0)
        pthread_cond_broadcast(&turnstile->run_cleared);
}

void wk_turnstile_count_answer(wk_turnstile *turnstile, wk_run *run, bool is_waiting)
{
    pthread_mutex_lock(&turnstile->lock);
    if (is_waiting)
        run->backlog++;
    else
        shorten_backlog(turnstile, run);
    pthread_mutex_unlock(&turnstile->lock);
}

static void move_out(wk_turnstile *turnstile, wk_job *job, wk_list *to)
{
    wk_list_remove(&job->queued);
    wk_list_append(to, &job->queued);
    job->is_waiting = false;
    shorten_backlog(turnstile, job->run);
}

void wk_turnstile_leave(wk_turnstile *turnstile, const wk_job *job)
{
    places *step = &turnstile->steps[job->step];
    wk_list next;
    wk_list_init(&next);
    pthread_mutex_lock(&turnstile->lock);
    if (is_unqueued(job)) {
        if (job->run->stages[job->step].unqueued_count-- > turnstile->limit)
            shorten_backlog(turnstile, job->run);
    } else if (wk_list_empty(&step->waiting)) {
        step->taken_count--;
    } else {
        wk_job *heir = WK_CONTAINER_OF(step->waiting.next, wk_job, queued);
        heir->has_place = true;
        move_out(turnstile, heir, &next);
    }
    pthread_mutex_unlock(&turnstile->lock);
    wk_jobs_launch(&next, false);
}

void wk_turnstile_dismiss(wk_turnstile *turnstile, wk_run *run)
{
    pthread_mutex_lock(&turnstile->lock);
    if (run->backlog) {
        wk_alarm_arm(turnstile->alarms, &turnstile->alarm, 0);
        pthread_cond_broadcast(&turnstile->run_cleared);
    }
    wk_list_each (link, &run->jobs) {
        wk_job *job = WK_CONTAINER_OF(link, wk_job, link);
        if (job->is_waiting)
            move_out(turnstile, job, &turnstile->dismissed);
    }
    pthread_mutex_unlock(&turnstile->lock);
}

void wk_turnstile_await(wk_turnstile *turnstile, const wk_run *run)
{
    uint64_t deadline_ns = wk_now_ns() + LONGEST_WAIT_NS;
    pthread_mutex_lock(&turnstile->lock);
    while (run->backlog && !has_stopped(run) &&
           wk_cond_wait_until(&turnstile->run_cleared, &turnstile->lock, deadline_ns))
        continue;
    pthread_mutex_unlock(&turnstile->lock);
}
