/* dispatcher.h: brings batches and a model's instances together, with no thread in between.
 *
 * Each instance has a thread. Whoever holds the lock and finds an instance idle forms a batch for
 * it; an instance that comes free takes its next batch itself; and a thread in a turn may borrow an
 * idle instance to run a cheap batch. What a batch is, is up to the source, whose state the
 * dispatcher's lock also guards. Lock order: dispatcher, then order or limiter, then alarms. */
#pragma once

#include "model/instance.h"
#include "model/request.h"
#include "sched/triage.h"

#define WK_MAX_BATCH_REQUESTS 65536U

typedef struct {
    wk_request **requests; /* room for the dispatcher's max_requests */
    uint32_t count;
    uint64_t input_bytes;
} wk_batch;

typedef struct wk_batch_source {
    /* Under the lock. Adds the requests that should run on this instance now, if any, to an empty
     * batch. They then do run, after the instance's previous batch has returned. */
    void (*take)(struct wk_batch_source *source, wk_instance *instance, uint64_t now_ns,
                 wk_batch *batch);

    /* Under the lock. May be NULL. The instance's execute has returned. */
    void (*finish)(struct wk_batch_source *source, wk_instance *instance, uint64_t now_ns);

    /* Under the lock. May be NULL, which stands for true. False if take is sure to find nothing:
     * the instance then does not wait for the rate limiter to learn that. */
    bool (*has_work)(struct wk_batch_source *source, const wk_instance *instance);

    /* With no lock, on the instance's thread. May be NULL. Adds what the source would to a valid
     * warm-up request, which is then released in any case. */
    wk_error *(*prepare_warm_up)(struct wk_batch_source *source, wk_request *request);

    /* What one instance cannot take, another may: each idle one is asked. */
    bool binds_instances;
} wk_batch_source;

typedef struct wk_dispatcher wk_dispatcher;

/* Starts a thread for each instance of the model that is not passive, and blocks while they warm
 * up. Borrows model and source. */
WK_NODISCARD wk_error *wk_dispatcher_new(wk_model *model, wk_batch_source *source,
                                         uint32_t max_requests, wk_dispatcher **out);

/* The source has no requests left. Waits for the threads. Accepts NULL. */
void wk_dispatcher_free(wk_dispatcher *dispatcher);

/* A scheduler's add_instances and remove_instances, for a source that does not bind instances.
 * The second overwrites the array. */
WK_NODISCARD wk_error *wk_dispatcher_add(wk_dispatcher *dispatcher, wk_instance **instances,
                                         uint32_t count);
void wk_dispatcher_remove(wk_dispatcher *dispatcher, wk_instance **instances, uint32_t count);

/* Thread: any. Unlocking wakes the instances that were given a batch meanwhile. */
void wk_dispatcher_lock(wk_dispatcher *dispatcher);
void wk_dispatcher_unlock(wk_dispatcher *dispatcher);

/* Under the lock. Gives each idle instance a batch, for as long as the source has one. */
void wk_dispatcher_assign(wk_dispatcher *dispatcher, uint64_t now_ns);

/* Under the lock, after the source got this request. The same, but if the request is cheap and
 * this thread is in a turn, not until the turn ends. For follow-on steps, an execution on an
 * instance's own thread is a turn too, if its backend has promised not to wait for them. */
void wk_dispatcher_offer(wk_dispatcher *dispatcher, const wk_request *request);

/* What its batches have cost, to be read under the lock. */
const wk_forecast *wk_dispatcher_forecast(const wk_dispatcher *dispatcher);

/* Under the lock. may_guess is as for wk_forecast_of. */
wk_outlook wk_dispatcher_outlook(const wk_dispatcher *dispatcher, uint64_t now_ns, bool may_guess);

/* Thread: any. Whether no instance in the process has a batch on its own thread. */
bool wk_dispatchers_are_idle(void);
