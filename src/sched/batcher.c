/* batcher.c: a queue as a dispatcher's source, and one alarm for what cannot wait for an instance:
 * the end of a queue delay, timeouts, and answering requests that will not run. */
#include "sched/batcher.h"

#include "base/clock.h"
#include "model/model.h"
#include "sched/batch.h"
#include "sched/dispatcher.h"
#include "sched/express.h"
#include "sched/order.h"
#include "telemetry/log.h"

/* A timeout this near could pass during a turn, with an instance idle all the while. */
#define PRESSING_NS (50 * WK_MS)

/* No thread wakes sooner, so a timeout this near cannot be met. Triton's clients count on that. */
#define WAKE_NS (10 * WK_US)

typedef struct {
    wk_scheduler scheduler;
    wk_batch_source source;
    wk_model *model;
    wk_dispatcher *dispatcher;
    bool preserves_order;
    wk_order order;
    wk_alarm alarm;
    uint32_t max_requests;
    wk_triage triage;
    wk_express express; /* without a dispatcher if it does not suit the model */

    /* Under the dispatcher's lock. */
    wk_batch_rules rules;
    wk_queue queue;
    wk_list dropped; /* timed out, late or cancelled, and yet to be answered */
    uint64_t alarm_due_ns;
    uint64_t hold_count; /* nothing runs until this many are queued; then it is 0 */
} batcher;

static void wake_by(batcher *self, uint64_t due_ns)
{
    if (due_ns < self->alarm_due_ns) {
        self->alarm_due_ns = due_ns;
        wk_alarm_arm(self->model->runtime->alarms, &self->alarm, due_ns);
    }
}

static void expire(batcher *self, uint64_t now_ns)
{
    if (wk_queue_next_deadline(&self->queue) > now_ns)
        return;
    wk_queue_expire(&self->queue, now_ns, &self->dropped);
    wake_by(self, 0);
}

/* One that is due while every instance is stuck must hear so then. Those behind it are mostly due
 * later, and otherwise hear when they reach the front. */
static void watch_front(batcher *self, uint64_t now_ns)
{
    uint64_t due_ns = wk_triage_expire(&self->triage, now_ns, &self->dropped);
    wake_by(self, wk_list_empty(&self->dropped) ? due_ns : 0);
}

static bool has_work(wk_batch_source *source, const wk_instance *instance)
{
    (void)instance;
    return wk_queue_first(&WK_CONTAINER_OF(source, batcher, source)->queue) != NULL;
}

static void take(wk_batch_source *source, wk_instance *instance, uint64_t now_ns, wk_batch *batch)
{
    (void)instance;
    batcher *self = WK_CONTAINER_OF(source, batcher, source);
    expire(self, now_ns);
    if (self->hold_count)
        return;
    uint64_t due_ns;
    bool is_urgent = self->queue.due_count > 0;
    uint32_t count = is_urgent ? wk_triage_measure(&self->triage, now_ns, &due_ns, &self->dropped)
                               : wk_batch_measure(&self->rules, &self->queue, now_ns, &due_ns);
    wake_by(self, due_ns);
    while (batch->count < WK_MIN(count, self->max_requests)) {
        wk_request *request = wk_queue_first(&self->queue);
        wk_queue_remove(&self->queue, request);
        batch->requests[batch->count++] = request;
        batch->input_bytes += request->byte_size;
    }
    if (is_urgent)
        watch_front(self, now_ns);
}

/* Clients compare the whole of the first and the last message. */
static wk_error *why_dropped(const wk_request *request)
{
    if (wk_request_is_cancelled(request))
        return wk_errorf(WK_CANCELLED, "Cancelled");
    if (request->submission.is_late)
        return wk_request_late_error(request, 0);
    WK_LOG_VERBOSE("request '%s' timed out after %llu microseconds in the queue of model '%s'",
                   request->factory->id,
                   (unsigned long long)((wk_now_ns() - request->factory->submitted_ns) / WK_US),
                   request->model->info.name);
    return wk_errorf(WK_UNAVAILABLE, "Request timeout expired");
}

/* For a request that was accepted. Takes err. */
static void turn_away(wk_request *request, wk_error *err)
{
    wk_stats_count_pending(&request->model->stats, -1);
    wk_request_fail(request, err,
                    err->code == WK_CANCELLED ? WK_FAILURE_CANCELED : WK_FAILURE_REJECTED);
    wk_error_free(err);
}

static void answer_dropped(batcher *self, wk_request *request)
{
    if (self->preserves_order)
        wk_order_excuse(&self->order, request->factory);
    turn_away(request, why_dropped(request));
}

static void on_alarm(wk_alarm *alarm)
{
    batcher *self = WK_CONTAINER_OF(alarm, batcher, alarm);
    wk_list dropped;
    wk_list_init(&dropped);

    wk_dispatcher_lock(self->dispatcher);
    uint64_t now_ns = wk_now_ns();
    self->alarm_due_ns = WK_NEVER;
    wk_queue_expire(&self->queue, now_ns, &self->dropped);
    wake_by(self, wk_triage_expire(&self->triage, now_ns, &self->dropped));
    wk_list_splice(&dropped, &self->dropped);
    wk_dispatcher_assign(self->dispatcher, now_ns);
    wake_by(self, wk_queue_next_deadline(&self->queue));
    wk_dispatcher_unlock(self->dispatcher);

    for (wk_list *link; (link = wk_list_pop(&dropped));)
        answer_dropped(self, WK_CONTAINER_OF(link, wk_request, queued.link));
}

static void drop(batcher *self, wk_request *request)
{
    wk_queue_remove(&self->queue, request);
    wk_list_append(&self->dropped, &request->queued.link);
    wake_by(self, 0);
}

static void on_queued(batcher *self, wk_request *request)
{
    if (self->preserves_order)
        wk_order_enrol(&self->order, request->factory);
    if (wk_request_is_cancelled(request)) { /* by another thread, on its way here */
        drop(self, request);
        return;
    }
    if (self->hold_count && wk_queue_size(&self->queue) >= self->hold_count)
        self->hold_count = 0;
    uint64_t now_ns = request->factory->submitted_ns;
    if (wk_queue_next_deadline(&self->queue) < now_ns + PRESSING_NS) {
        expire(self, now_ns + WAKE_NS);
        wk_dispatcher_assign(self->dispatcher, now_ns);
    } else {
        wk_dispatcher_offer(self->dispatcher, request);
    }
    if (self->queue.due_count)
        watch_front(self, now_ns);
    wake_by(self, wk_queue_next_deadline(&self->queue));
}

static bool admits(batcher *self, const wk_request *request, uint64_t *finish_ns)
{
    uint64_t now_ns = wk_now_ns();
    wk_outlook outlook =
        wk_dispatcher_outlook(self->dispatcher, now_ns, request->submission.due.is_goal);
    return wk_triage_admits(&self->triage, &outlook, request, now_ns, finish_ns);
}

static wk_error *enqueue(batcher *self, wk_request *request)
{
    wk_dispatcher_lock(self->dispatcher);
    uint64_t finish_ns;
    if (request->submission.due.at_ns && !admits(self, request, &finish_ns)) {
        wk_dispatcher_unlock(self->dispatcher);
        return wk_request_late_error(request, finish_ns);
    }
    if (wk_queue_is_full(&self->queue, request)) {
        /* Requests that are overdue, or only wait for the end of a turn, must not count. */
        expire(self, request->factory->submitted_ns);
        wk_dispatcher_assign(self->dispatcher, request->factory->submitted_ns);
    }
    wk_error *err = wk_queue_push(&self->queue, request);
    if (!err)
        on_queued(self, request);
    wk_dispatcher_unlock(self->dispatcher);
    return err;
}

static wk_error *submit(wk_scheduler *scheduler, wk_request *request)
{
    batcher *self = WK_CONTAINER_OF(scheduler, batcher, scheduler);
    if (self->express.dispatcher && wk_express_take(&self->express, request))
        return NULL;
    return enqueue(self, request);
}

static void pass_on(wk_express *express, wk_request *request)
{
    wk_error *err = enqueue(WK_CONTAINER_OF(express, batcher, express), request);
    if (err)
        turn_away(request, err);
}

static void cancel(wk_scheduler *scheduler, wk_request *request)
{
    batcher *self = WK_CONTAINER_OF(scheduler, batcher, scheduler);
    wk_dispatcher_lock(self->dispatcher);
    if (request->queued.level)
        drop(self, request);
    wk_dispatcher_unlock(self->dispatcher);
}

static void drain(wk_scheduler *scheduler)
{
    batcher *self = WK_CONTAINER_OF(scheduler, batcher, scheduler);
    wk_dispatcher_lock(self->dispatcher);
    self->rules.max_delay_us = 0;
    self->hold_count = 0;
    wk_dispatcher_assign(self->dispatcher, wk_now_ns());
    wk_dispatcher_unlock(self->dispatcher);
}

static void retire(wk_scheduler *scheduler, wk_model *successor)
{
    (void)successor;
    drain(scheduler);
}

static void keep_order(wk_scheduler *scheduler, wk_factory *factory)
{
    batcher *self = WK_CONTAINER_OF(scheduler, batcher, scheduler);
    if (self->preserves_order)
        wk_order_enrol(&self->order, factory);
}

static wk_error *add_instances(wk_scheduler *scheduler, wk_instance **instances, uint32_t count)
{
    return wk_dispatcher_add(WK_CONTAINER_OF(scheduler, batcher, scheduler)->dispatcher, instances,
                             count);
}

static void remove_instances(wk_scheduler *scheduler, wk_instance **instances, uint32_t count)
{
    wk_dispatcher_remove(WK_CONTAINER_OF(scheduler, batcher, scheduler)->dispatcher, instances,
                         count);
}

static void batcher_free(wk_scheduler *scheduler)
{
    batcher *self = WK_CONTAINER_OF(scheduler, batcher, scheduler);
    /* With the queue empty, nothing arms the alarm again. */
    wk_alarm_stop(self->model->runtime->alarms, &self->alarm);
    wk_express_fini(&self->express);
    wk_dispatcher_free(self->dispatcher);
    wk_strategy_free(self->rules.strategy);
    wk_order_fini(&self->order);
    free(self);
}

wk_error *wk_batcher_new(wk_model *model, wk_scheduler **out)
{
    static const wk_scheduler_kind kind = {.submit = submit,
                                           .cancel = cancel,
                                           .drain = drain,
                                           .retire = retire,
                                           .keep_order = keep_order,
                                           .add_instances = add_instances,
                                           .remove_instances = remove_instances,
                                           .free = batcher_free};
    const Inference__ModelConfig *whole = wk_model_config(model);
    const Inference__ModelDynamicBatching *config =
        whole->scheduling_choice_case == INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_DYNAMIC_BATCHING
            ? whole->dynamic_batching
            : NULL;

    *out = NULL;
    batcher *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (batcher){.scheduler.kind = &kind,
                      .source = {.take = take, .has_work = has_work},
                      .model = model,
                      .preserves_order = config && config->preserve_ordering,
                      .alarm.fire = on_alarm,
                      .alarm_due_ns = WK_NEVER,
                      .hold_count = config ? wk_batch_hold_count(model) : 0};
    wk_order_init(&self->order);
    wk_batch_rules_init(&self->rules, model, config);
    wk_queue_init(&self->queue, config);
    wk_list_init(&self->dropped);
    self->max_requests = (uint32_t)WK_MIN(self->rules.max_size, WK_MAX_BATCH_REQUESTS);

    wk_error *err = config ? wk_strategy_new(model, &self->rules.strategy) : NULL;
    if (!err)
        err = wk_dispatcher_new(model, &self->source, self->max_requests, &self->dispatcher);
    if (err) {
        batcher_free(&self->scheduler);
        return err;
    }
    self->triage =
        (wk_triage){&self->rules, wk_dispatcher_forecast(self->dispatcher), &self->queue};
    if (!self->hold_count && wk_express_suits(model, config, &self->rules))
        self->express =
            (wk_express){.dispatcher = self->dispatcher, .rules = &self->rules, .pass_on = pass_on};
    *out = &self->scheduler;
    return NULL;
}
