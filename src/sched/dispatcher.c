/* dispatcher.c: see dispatcher.h and worker.h. */
#include "sched/dispatcher.h"

#include "model/limiter.h"
#include "model/model.h"
#include "sched/turn.h"
#include "sched/worker.h"

#include <errno.h>

/* Relaxed: it is only a hint. Batches that run in a turn never touch it. */
static atomic_uint busy_threads;

bool wk_dispatchers_are_idle(void)
{
    return atomic_load_explicit(&busy_threads, memory_order_relaxed) == 0;
}

/* Whether `own` batches of this model, beside those of other models, are more than the CPUs can
 * run. A second batch would then only take time from the first. Its requests do better to wait for
 * that one, and to run together. Under the lock. */
static bool is_crowded(const wk_dispatcher *dispatcher, uint32_t own)
{
    if (!dispatcher->makes_room || own < 2)
        return false;
    unsigned all = atomic_load_explicit(&busy_threads, memory_order_relaxed);
    return all > dispatcher->busy_count &&
           all - dispatcher->busy_count + own > dispatcher->cpu_budget;
}

void wk_dispatcher_lock(wk_dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
}

void wk_dispatcher_unlock(wk_dispatcher *dispatcher)
{
    /* Waking after unlocking spares the woken thread a wait for the lock. Until it is woken, its
     * batch keeps the model alive; afterwards nothing of it may be touched. */
    wk_worker *next = dispatcher->to_wake;
    dispatcher->to_wake = NULL;
    pthread_mutex_unlock(&dispatcher->lock);
    while (next) {
        wk_worker *woken = next;
        next = woken->next;
        sem_post(&woken->wake);
    }
}

const wk_forecast *wk_dispatcher_forecast(const wk_dispatcher *dispatcher)
{
    return &dispatcher->forecast;
}

/* A run that has outlasted its forecast is guessed to take as long again as it is over. Of a first
 * run nothing is known, and so it may end at any moment. */
static uint64_t time_left_ns(const wk_worker *worker, uint64_t now_ns, bool may_guess)
{
    uint64_t cost_ns =
        wk_forecast_of(&worker->dispatcher->forecast, worker->batch.input_bytes, may_guess).mean_ns;
    uint64_t end_ns = worker->taken_ns + cost_ns;
    return end_ns > now_ns ? end_ns - now_ns : cost_ns && may_guess ? now_ns - end_ns : 0;
}

wk_outlook wk_dispatcher_outlook(const wk_dispatcher *dispatcher, uint64_t now_ns, bool may_guess)
{
    wk_outlook outlook = {.soonest_ns = WK_NEVER};
    bool is_full = is_crowded(dispatcher, dispatcher->busy_count + 1);
    wk_list_each (link, &dispatcher->crew) {
        const wk_worker *worker = WK_CONTAINER_OF(link, wk_worker, link);
        if (is_full && !worker->taken_ns)
            continue;
        outlook.instances++;
        outlook.idle += !worker->taken_ns;
        uint64_t left_ns = worker->taken_ns ? time_left_ns(worker, now_ns, may_guess) : 0;
        outlook.soonest_ns = WK_MIN(outlook.soonest_ns, left_ns);
    }
    return outlook.instances ? outlook : (wk_outlook){.instances = 1};
}

/* ---- Giving out batches ---- */

static bool has_work(const wk_worker *worker)
{
    wk_batch_source *source = worker->dispatcher->source;
    return !source->has_work || source->has_work(source, worker->instance);
}

static bool take_batch(wk_worker *taker, uint64_t now_ns)
{
    wk_dispatcher *dispatcher = taker->dispatcher;
    taker->batch.count = 0;
    taker->batch.input_bytes = 0;
    taker->runs_steps = dispatcher->allows_inline;
    dispatcher->source->take(dispatcher->source, taker->instance, now_ns, &taker->batch);
    taker->taken_ns = taker->batch.count ? now_ns : 0;
    return taker->batch.count > 0;
}

/* The permit comes first, so that requests stay in the queue, with its rules, while they wait for
 * it. A worker that got nothing asks again only after news, or idle ones would pass the resources
 * round for ever. */
static bool take_limited_batch(wk_worker *taker, uint64_t now_ns)
{
    wk_dispatcher *dispatcher = taker->dispatcher;
    wk_permit *permit = taker->instance->permit;
    if (taker->dry_news == dispatcher->news)
        return false;
    if (has_work(taker)) {
        if (!wk_permit_ask(permit, &dispatcher->granted))
            return false;
        if (take_batch(taker, now_ns))
            return true;
    }
    taker->dry_news = dispatcher->news;
    wk_permit_withdraw(permit);
    return false;
}

/* An idle worker with a batch, or NULL. */
static wk_worker *claim(wk_dispatcher *dispatcher, uint64_t now_ns)
{
    for (wk_worker **link = &dispatcher->idle; *link; link = &(*link)->next) {
        wk_worker *claimed = *link;
        if (dispatcher->is_limited ? take_limited_batch(claimed, now_ns)
                                   : take_batch(claimed, now_ns)) {
            *link = claimed->next;
            dispatcher->busy_count++;
            return claimed;
        }
        if (!dispatcher->source->binds_instances && !dispatcher->is_limited)
            break;
    }
    return NULL;
}

void wk_worker_rest(wk_worker *worker)
{
    wk_dispatcher *dispatcher = worker->dispatcher;
    worker->taken_ns = 0;
    if (--dispatcher->busy_count == 0)
        pthread_cond_signal(&dispatcher->came_idle);
    if (worker->is_leaving) {
        if (dispatcher->is_limited)
            wk_permit_withdraw(worker->instance->permit);
        wk_reaper_add(dispatcher->model->runtime->reaper, &worker->farewell);
        return;
    }
    wk_worker **link = &dispatcher->idle;
    if (dispatcher->is_limited) {
        while (*link && (*link)->spent <= worker->spent)
            link = &(*link)->next;
        dispatcher->news++;
    }
    worker->next = *link;
    *link = worker;
}

static void send_to_thread(wk_worker *claimed)
{
    atomic_fetch_add_explicit(&busy_threads, 1, memory_order_relaxed);
    claimed->next = claimed->dispatcher->to_wake;
    claimed->dispatcher->to_wake = claimed;
}

static void send_all_to_threads(wk_dispatcher *dispatcher, uint64_t now_ns)
{
    for (wk_worker *claimed; !is_crowded(dispatcher, dispatcher->busy_count + 1) &&
                             (claimed = claim(dispatcher, now_ns));)
        send_to_thread(claimed);
}

void wk_dispatcher_assign(wk_dispatcher *dispatcher, uint64_t now_ns)
{
    dispatcher->news++;
    send_all_to_threads(dispatcher, now_ns);
}

void wk_dispatcher_on_granted(wk_alarm *granted)
{
    wk_dispatcher *dispatcher = WK_CONTAINER_OF(granted, wk_dispatcher, granted);
    wk_dispatcher_lock(dispatcher);
    send_all_to_threads(dispatcher, wk_now_ns());
    wk_dispatcher_unlock(dispatcher);
}

/* ---- Running them ---- */

/* Called without the lock, and returns with it. Returns the time afterwards. */
static uint64_t execute(wk_worker *running, uint64_t start_ns, bool is_inline)
{
    wk_dispatcher *dispatcher = running->dispatcher;
    wk_instance *instance = running->instance;
    wk_instance_execute(instance, running->batch.requests, running->batch.count);
    uint64_t end_ns = wk_now_ns();
    wk_dispatcher_lock(dispatcher);
    wk_cost_record(&dispatcher->cost, running->batch.input_bytes, end_ns - start_ns, is_inline);
    wk_forecast_record(&dispatcher->forecast, running->batch.input_bytes, end_ns - start_ns);
    if (dispatcher->source->finish)
        dispatcher->source->finish(dispatcher->source, instance, end_ns);
    if (dispatcher->is_limited) {
        running->spent += wk_group_priority(instance->group);
        wk_permit_finish(instance->permit, has_work(running) ? &dispatcher->granted : NULL);
    }
    return end_ns;
}

static void run_in_turn(void *subject, uint64_t until_ns)
{
    wk_dispatcher *dispatcher = subject;
    wk_model *model = dispatcher->model;
    wk_dispatcher_lock(dispatcher);
    dispatcher->news++;
    uint64_t now_ns = wk_now_ns();
    for (wk_worker *claimed; (claimed = claim(dispatcher, now_ns));) {
        bool is_quick =
            now_ns < until_ns && wk_cost_is_cheap(&dispatcher->cost, claimed->batch.input_bytes);
        if (!dispatcher->allows_inline || !(is_quick || wk_turn_is_waiting())) {
            send_to_thread(claimed);
            continue;
        }
        wk_dispatcher_unlock(dispatcher);
        now_ns = execute(claimed, now_ns, true);
        wk_worker_rest(claimed);
    }
    wk_dispatcher_unlock(dispatcher);
    wk_model_unref(model);
}

void wk_dispatcher_offer(wk_dispatcher *dispatcher, const wk_request *request)
{
    bool can_wait =
        dispatcher->allows_inline &&
        (wk_cost_is_cheap(&dispatcher->cost, request->byte_size) || wk_turn_is_waiting()) &&
        wk_turn_takes(request->is_follow_on);
    wk_turn_answer answer = can_wait ? wk_turn_add(run_in_turn, dispatcher) : WK_TURN_REFUSED;
    if (answer == WK_TURN_ADDED)
        wk_model_ref(dispatcher->model);
    else if (answer == WK_TURN_REFUSED)
        wk_dispatcher_assign(dispatcher, request->factory->submitted_ns);
}

/* As execute. The steps that the batch's responses set off gather meanwhile, and run afterwards:
 * inside execute they would hold up the rest of the batch, and could need this very instance. */
static uint64_t execute_with_steps(wk_worker *self)
{
    wk_turn_begin_for_steps();
    uint64_t now_ns = execute(self, wk_now_ns(), false);
    if (wk_turn_is_empty()) {
        wk_turn_end();
        return now_ns;
    }
    uint64_t allowance_ns = has_work(self) ? WK_CHEAP_NS : WK_TURN_ALLOWANCE_NS;
    wk_dispatcher_unlock(self->dispatcher);
    wk_turn_end_within(allowance_ns);
    wk_dispatcher_lock(self->dispatcher);
    return wk_now_ns();
}

/* Under the lock. Whether the worker goes straight on to another batch. */
static bool carry_on(wk_worker *self, uint64_t now_ns)
{
    wk_dispatcher *dispatcher = self->dispatcher;
    if (dispatcher->is_limited || self->is_leaving) {
        wk_worker_rest(self);
        wk_dispatcher_assign(dispatcher, now_ns);
        return false;
    }
    bool has_batch = !is_crowded(dispatcher, dispatcher->busy_count) && take_batch(self, now_ns);
    if (has_batch || dispatcher->source->binds_instances)
        wk_dispatcher_assign(dispatcher, now_ns);
    if (!has_batch)
        wk_worker_rest(self);
    return has_batch;
}

static bool await_batch(wk_worker *self)
{
    while (sem_wait(&self->wake) != 0 && errno == EINTR)
        continue;
    return self->batch.count > 0;
}

void wk_worker_serve(wk_worker *worker)
{
    while (await_batch(worker)) {
        for (bool has_batch = true; has_batch;) {
            uint64_t now_ns = worker->runs_steps ? execute_with_steps(worker)
                                                 : execute(worker, wk_now_ns(), false);
            has_batch = carry_on(worker, now_ns);
            if (!has_batch)
                atomic_fetch_sub_explicit(&busy_threads, 1, memory_order_relaxed);
            wk_dispatcher_unlock(worker->dispatcher);
        }
    }
}
