/* worker.h: what dispatcher.c, which runs batches, shares with crew.c, which starts and ends the
 * threads that it runs them on, and with express.c, which runs some without them.
 *
 * A worker of the crew is always in one of three states: idle, on the idle list; running on its
 * thread; or borrowed by a turn. Only the one who took it off the list touches its batch. */
#pragma once

#include "model/reaper.h"
#include "sched/cost.h"
#include "sched/dispatcher.h"

#include <semaphore.h>

typedef struct wk_worker {
    wk_dispatcher *dispatcher;
    wk_instance *instance;
    struct wk_worker *next; /* on the idle list, or the list to wake */
    wk_batch batch;         /* empty at a wake-up that means stop */
    bool runs_steps;        /* goes with the batch: its follow-on steps may run on this thread */
    sem_t wake;
    pthread_t thread;

    /* Under the dispatcher's lock. */
    wk_list link;      /* in the crew */
    uint64_t taken_ns; /* when it got its batch; 0 while it is idle */
    bool is_leaving;   /* when it comes free, the reaper runs `farewell` */
    uint64_t spent;    /* with a rate limiter: its executions times its priority */
    uint64_t dry_news; /* with a rate limiter: the dispatcher's `news` when it last got no batch */
    wk_chore farewell;
} wk_worker;

struct wk_dispatcher {
    wk_model *model;
    wk_batch_source *source;
    uint32_t max_requests;
    uint32_t cpu_budget;
    bool is_limited;
    bool model_allows_inline;
    /* What an extra instance is to be like, or NULL if there may be none. */
    _Atomic(const Inference__ModelInstanceGroup *) extra_group;
    wk_alarm granted; /* the rate limiter has served an idle worker */
    pthread_mutex_t lock;

    /* Under the lock. */
    bool allows_inline; /* the model does, and each worker */
    bool makes_room;    /* see is_crowded */
    wk_list crew;
    wk_worker *idle; /* the latest first, as its caches are warm; if limited, by rising `spent` */
    wk_worker *to_wake;
    uint32_t busy_count;
    pthread_cond_t came_idle;
    uint64_t news; /* counts what may have given the source a batch */
    wk_cost cost;
    wk_forecast forecast;
};

/* Under the lock. The worker, which counted as busy, waits for a batch or leaves. */
void wk_worker_rest(wk_worker *worker);

/* On the worker's thread. Runs the batches that it is given, until it is told to stop. */
void wk_worker_serve(wk_worker *worker);

/* What the dispatcher's `granted` fires. */
void wk_dispatcher_on_granted(wk_alarm *granted);
