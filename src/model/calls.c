/* calls.c: see calls.h. An execution counts as waiting for each call made during it. That is not so
 * for a call from a thread in the background, but there the execution ends, and the wait with it.
 * So only a circle that lasts is an error. */
#include "model/calls.h"

#include "base/clock.h"
#include "model/instance.h"
#include "model/limiter.h"
#include "model/model.h"
#include "model/request.h"

#include <unistd.h>

#define PATIENCE_NS (2 * WK_SECOND)
#define LOOK_US 1000

struct wk_inner_call {
    wk_list link;
    wk_runtime *runtime;
    wk_model *target; /* its request has the reference; NULL for a load */
    const char *name; /* of the model that it waits for */
    wk_loan loan;
    uint64_t execution; /* the caller's, when it called */
    bool is_blocked;    /* only within is_stuck */

    /* These two are only compared, as the instances may be gone. */
    const wk_instance *caller;
    _Atomic(const wk_instance *) runner; /* NULL until it executes */

    char loader[]; /* the calling model's name if its load waits for the call, or else "" */
};

static _Thread_local struct {
    wk_model *model;
    wk_instance *instance;
} actor;

void wk_calls_init(wk_calls *calls)
{
    *calls = (wk_calls){.lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&calls->open);
}

void wk_calls_fini(wk_calls *calls)
{
    pthread_mutex_destroy(&calls->lock);
}

void wk_act_for(wk_model *model, wk_instance *instance)
{
    actor.model = model;
    actor.instance = instance;
}

const wk_model *wk_acting_model(const wk_server *server)
{
    return actor.model && actor.model->runtime->server == server ? actor.model : NULL;
}

/* ---- Who waits for whom ---- */

static bool is_blocked(const wk_instance *instance)
{
    uint64_t execution = atomic_load_explicit(&instance->execution, memory_order_relaxed);
    if (execution % 2 == 0)
        return false;
    wk_list_each (link, &instance->model->runtime->calls.open) {
        const wk_inner_call *call = WK_CONTAINER_OF(link, wk_inner_call, link);
        if (call->is_blocked && call->caller == instance && call->execution == execution)
            return true;
    }
    return false;
}

/* Whether all instances that could run the call are blocked. */
static bool has_no_room(wk_model *model, void *context)
{
    const wk_instance *runner = ((wk_inner_call *)context)->runner;
    bool has_any = false;
    bool has_room = false;
    pthread_rwlock_rdlock(&model->instances_lock);
    for (uint32_t i = 0; i < model->instance_count && !has_room; i++) {
        const wk_instance *instance = model->instances[i];
        if (instance->group->passive || (runner && instance != runner))
            continue;
        has_any = true;
        has_room = !is_blocked(instance);
    }
    pthread_rwlock_unlock(&model->instances_lock);
    return has_any && !has_room;
}

static bool must_wait(const wk_calls *calls, wk_inner_call *call)
{
    if (call->target)
        return wk_model_visit_parts(call->target, has_no_room, call);
    wk_list_each (link, &calls->open) {
        const wk_inner_call *other = WK_CONTAINER_OF(link, wk_inner_call, link);
        if (other->is_blocked && *other->loader && strcmp(other->loader, call->name) == 0)
            return true;
    }
    return false;
}

/* Starts from all calls being blocked, and frees those that can end, until no more can. */
static bool is_stuck(wk_calls *calls, wk_inner_call *subject)
{
    pthread_mutex_lock(&calls->lock);
    wk_list_each (link, &calls->open)
        WK_CONTAINER_OF(link, wk_inner_call, link)->is_blocked = true;
    for (bool has_freed = true; has_freed && subject->is_blocked;) {
        has_freed = false;
        wk_list_each (link, &calls->open) {
            wk_inner_call *call = WK_CONTAINER_OF(link, wk_inner_call, link);
            if (!subject->is_blocked)
                break;
            if (call->is_blocked && !must_wait(calls, call)) {
                call->is_blocked = false;
                has_freed = true;
            }
        }
    }
    bool stays_blocked = subject->is_blocked;
    pthread_mutex_unlock(&calls->lock);
    return stays_blocked;
}

/* Whether it stays stuck. */
static bool is_hopeless(wk_inner_call *call)
{
    if (call->execution % 2 == 0 && !*call->loader)
        return false; /* nothing waits for it */
    for (uint64_t deadline_ns = 0; is_stuck(&call->runtime->calls, call); usleep(LOOK_US)) {
        if (!deadline_ns)
            deadline_ns = wk_now_ns() + PATIENCE_NS;
        else if (wk_now_ns() >= deadline_ns)
            return true;
    }
    return false;
}

/* ---- A call's life ---- */

/* NULL without memory. */
static wk_inner_call *open_call(wk_model *target, const char *name)
{
    const char *loader = actor.model->is_loading ? actor.model->info.name : "";
    size_t size = strlen(loader) + 1;
    wk_inner_call *call = wk_zalloc(sizeof *call + size);
    if (!call)
        return NULL;
    call->runtime = actor.model->runtime;
    call->target = target;
    call->name = name;
    call->caller = actor.instance;
    call->execution = actor.instance ? actor.instance->execution : 0;
    memcpy(call->loader, loader, size);
    wk_calls *calls = &call->runtime->calls;
    pthread_mutex_lock(&calls->lock);
    wk_list_prepend(&calls->open, &call->link);
    pthread_mutex_unlock(&calls->lock);
    if (call->runtime->limiter) /* a load needs resources for its warm-up */
        wk_loan_begin(call->runtime->limiter, &call->loan,
                      actor.instance ? actor.instance->permit : NULL,
                      target && !target->backend ? NULL : name);
    return call;
}

wk_error *wk_inner_call_for_load(const char *name, wk_inner_call **out)
{
    wk_inner_call *call = *out = open_call(NULL, name);
    if (!call)
        return wk_error_no_memory();
    if (*call->loader ||
        !is_hopeless(call)) /* a circle of loads is refused at once, by its lease */
        return NULL;
    wk_inner_call_end(call);
    *out = NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "model '%s' cannot load or unload '%s' now: that one is loading, and waits "
                     "for a call that needs this instance",
                     actor.model->info.name, name);
}

static wk_error *hopeless_error(const wk_inner_call *call)
{
    return wk_errorf(WK_UNAVAILABLE,
                     "the call from model '%s' to '%s' would wait for ever: every instance that "
                     "could run it is itself waiting for the caller. A model that calls itself, "
                     "directly or through others, needs an instance for each call in progress: "
                     "raise the count in its instance_group",
                     actor.model->info.name, call->name);
}

wk_error *wk_inner_call_submit(wk_request *request, wk_trace **trace)
{
    wk_inner_call *call = open_call(request->model, request->model->info.name);
    if (!call)
        return wk_error_no_memory();
    request->submission.call = call;
    wk_error *err = is_hopeless(call) ? hopeless_error(call) : wk_request_submit(request, trace);
    if (err && request->submission.call) {
        request->submission.call = NULL;
        wk_inner_call_end(call);
    }
    return err;
}

void wk_inner_call_note_runner(wk_inner_call *call, const wk_instance *runner)
{
    call->runner = runner;
}

void wk_inner_call_end(wk_inner_call *call)
{
    wk_runtime *runtime = call->runtime;
    if (runtime->limiter)
        wk_loan_end(runtime->limiter, &call->loan);
    pthread_mutex_lock(&runtime->calls.lock);
    wk_list_remove(&call->link);
    pthread_mutex_unlock(&runtime->calls.lock);
    free(call);
}
