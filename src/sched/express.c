/* express.c: see express.h. */
#include "sched/express.h"

#include "model/model.h"
#include "sched/turn.h"
#include "sched/worker.h"
#include "telemetry/log.h"

#define MOST_REQUESTS 256U
#define REQUESTS_TO_EARN_INSTANCE 256U

struct wk_express_stripe {
    _Alignas(2 * WK_CACHE_LINE) wk_express *express;
    _Atomic(wk_instance *) instance; /* NULL until `maker` has published it */
    const Inference__ModelInstanceGroup *group;
    unsigned index;
    wk_chore maker;
    wk_list waiting;
    /* Fast runs that the dispatcher's cost has not heard of. They matter only beside a slow one. */
    uint16_t unreported[WK_COST_CLASSES];
    wk_request *batch[MOST_REQUESTS];
};

static bool limits_queue(const Inference__ModelQueuePolicy *policy)
{
    return policy && (policy->max_queue_size || policy->default_timeout_microseconds);
}

bool wk_express_suits(const wk_model *model, const Inference__ModelDynamicBatching *config,
                      const wk_batch_rules *rules)
{
    if (!model->allows_extra_instances || model->runtime->limiter)
        return false;
    if (!config)
        return true;
    bool prefers_less = rules->preferred_count > 1 || rules->max_preferred_size < rules->max_size;
    return !config->preserve_ordering && !config->priority_levels &&
           !limits_queue(config->default_queue_policy) && !rules->max_delay_us &&
           !rules->strategy && !(prefers_less && rules->max_size > 1);
}

static void make_instance(wk_chore *maker)
{
    wk_express_stripe *stripe = WK_CONTAINER_OF(maker, wk_express_stripe, maker);
    wk_model *model = stripe->express->dispatcher->model;
    wk_instance *instance;
    wk_error *err = wk_instance_add_extra(model, stripe->group, stripe->index, &instance);
    if (err)
        WK_LOG_WARNING("model '%s' goes on without an extra instance: %s", model->info.name,
                       err->message);
    else
        atomic_store_explicit(&stripe->instance, instance, memory_order_release);
    wk_error_free(err);
    wk_model_unref(model);
}

/* The model's own instances serve meanwhile. */
static WK_COLD void earn_instance(wk_express *express, const Inference__ModelInstanceGroup *group,
                                  unsigned index)
{
    if (++express->seen[index] < REQUESTS_TO_EARN_INSTANCE)
        return;
    express->seen[index] = 0;
    wk_express_stripe *stripe = aligned_alloc(_Alignof(wk_express_stripe), sizeof *stripe);
    if (!stripe)
        return;
    *stripe = (wk_express_stripe){
        .express = express, .group = group, .index = index, .maker.run = make_instance};
    wk_list_init(&stripe->waiting);
    express->stripes[index] = stripe;
    wk_reaper_add(wk_model_ref(express->dispatcher->model)->runtime->reaper, &stripe->maker);
}

void wk_express_fini(wk_express *express)
{
    for (unsigned i = 0; i < WK_STRIPE_COUNT; i++) {
        wk_instance *instance = express->stripes[i] ? express->stripes[i]->instance : NULL;
        wk_instances_free(&instance, 1);
        free(express->stripes[i]);
    }
}

static bool is_live(const wk_request *request, uint64_t now_ns)
{
    uint64_t due_ns = request->submission.due.at_ns;
    return !wk_request_is_cancelled(request) && (!due_ns || now_ns < due_ns);
}

/* Takes the next batch off the waiting list. It is empty if the first request is not to run. */
static wk_batch form_batch(wk_express_stripe *stripe, uint64_t now_ns)
{
    const wk_batch_rules *rules = stripe->express->rules;
    wk_batch batch = {.requests = stripe->batch};
    uint64_t rows = 0;
    while (!wk_list_empty(&stripe->waiting) && batch.count < MOST_REQUESTS) {
        wk_request *next = WK_CONTAINER_OF(stripe->waiting.next, wk_request, queued.link);
        rows += WK_MAX(next->batch_size, 1U);
        if (!is_live(next, now_ns) ||
            (batch.count &&
             (rows > rules->max_size ||
              (rules->compares_inputs && !wk_requests_match(batch.requests[0], next)))))
            break;
        wk_list_remove(&next->queued.link);
        batch.requests[batch.count++] = next;
        batch.input_bytes += next->byte_size;
    }
    return batch;
}

static void record(wk_express_stripe *stripe, uint64_t input_bytes, uint64_t duration_ns)
{
    uint16_t *unreported = &stripe->unreported[wk_cost_class_of(input_bytes)];
    if (duration_ns <= WK_CHEAP_NS) {
        *unreported += *unreported < UINT16_MAX;
        return;
    }
    wk_dispatcher *dispatcher = stripe->express->dispatcher;
    wk_dispatcher_lock(dispatcher);
    wk_cost_credit(&dispatcher->cost, input_bytes, *unreported);
    wk_cost_record(&dispatcher->cost, input_bytes, duration_ns, true);
    wk_dispatcher_unlock(dispatcher);
    *unreported = 0;
}

static void run_stripe(void *subject, uint64_t until_ns)
{
    wk_express_stripe *stripe = subject;
    wk_express *express = stripe->express;
    wk_dispatcher *dispatcher = express->dispatcher;
    for (uint64_t now_ns = wk_now_ns(); !wk_list_empty(&stripe->waiting);) {
        wk_batch batch = form_batch(stripe, now_ns);
        bool is_quick = now_ns < until_ns && wk_cost_is_cheap(&dispatcher->cost, batch.input_bytes);
        if (!batch.count) {
            express->pass_on(
                express, WK_CONTAINER_OF(wk_list_pop(&stripe->waiting), wk_request, queued.link));
        } else if (is_quick || wk_turn_is_waiting()) {
            wk_instance_execute(stripe->instance, batch.requests, batch.count);
            uint64_t start_ns = now_ns;
            now_ns = wk_now_ns();
            record(stripe, batch.input_bytes, now_ns - start_ns);
        } else {
            for (uint32_t i = 0; i < batch.count; i++)
                express->pass_on(express, batch.requests[i]);
        }
    }
    wk_model_unref(dispatcher->model);
}

bool wk_express_take(wk_express *express, wk_request *request)
{
    wk_dispatcher *dispatcher = express->dispatcher;
    unsigned index = wk_stripe();
    const Inference__ModelInstanceGroup *group =
        atomic_load_explicit(&dispatcher->extra_group, memory_order_acquire);
    if (index == WK_SHARED_STRIPE || !group || !wk_turn_takes(request->is_follow_on) ||
        !wk_cost_is_cheap(&dispatcher->cost, request->byte_size))
        return false;
    wk_express_stripe *stripe = express->stripes[index];
    if (!stripe)
        earn_instance(express, group, index);
    if (!stripe || !atomic_load_explicit(&stripe->instance, memory_order_acquire))
        return false;
    wk_turn_answer answer = wk_turn_add(run_stripe, stripe);
    if (answer == WK_TURN_REFUSED)
        return false;
    if (answer == WK_TURN_ADDED)
        wk_model_ref(dispatcher->model);
    wk_list_append(&stripe->waiting, &request->queued.link);
    return true;
}
