/* crew.c: the life of a dispatcher and of its workers; see dispatcher.h and worker.h. */
#include "base/cpu.h"
#include "sched/worker.h"

#include "base/thread.h"
#include "model/limiter.h"
#include "model/model.h"
#include "model/warmup.h"

#include <errno.h>

/* A worker on its way into the crew. */
typedef struct {
    wk_worker *worker; /* NULL unless its thread was started */
    const wk_warmup *warmup;
    sem_t ready;
    wk_error *error;
} recruit;

static void *run_worker(void *argument)
{
    recruit *start = argument;
    wk_worker *self = start->worker;
    start->error = wk_instance_adopt_thread(self->instance);
    if (!start->error)
        start->error = wk_warmup_run(start->warmup, self->instance);
    sem_post(&start->ready);
    wk_worker_serve(self);
    return NULL;
}

static void worker_free(wk_worker *worker)
{
    sem_destroy(&worker->wake);
    free((void *)worker->batch.requests);
    free(worker);
}

/* Nothing can give it a batch any more. */
static void stop_worker(wk_worker *worker)
{
    worker->batch.count = 0;
    sem_post(&worker->wake);
    pthread_join(worker->thread, NULL);
    worker_free(worker);
}

static void on_farewell(wk_chore *farewell)
{
    wk_worker *worker = WK_CONTAINER_OF(farewell, wk_worker, farewell);
    wk_instance *instance = worker->instance;
    wk_model *model = instance->model;
    stop_worker(worker);
    wk_instances_free(&instance, 1);
    wk_model_unref(model);
}

static wk_error *start_worker(wk_dispatcher *dispatcher, wk_instance *instance, recruit *start)
{
    wk_worker *worker = malloc(sizeof *worker);
    if (!worker)
        return wk_error_no_memory();
    *worker =
        (wk_worker){.dispatcher = dispatcher, .instance = instance, .farewell.run = on_farewell};
    sem_init(&worker->wake, 0, 0);
    sem_init(&start->ready, 0, 0);
    start->worker = worker;
    worker->batch.requests = (wk_request **)calloc(dispatcher->max_requests, sizeof(wk_request *));
    wk_error *err = worker->batch.requests
                        ? wk_thread_start(&worker->thread, instance->name, run_worker, start)
                        : wk_error_no_memory();
    if (err) {
        start->worker = NULL;
        sem_destroy(&start->ready);
        worker_free(worker);
    }
    return err;
}

/* Returns once each that it started is warm, or has failed. */
static wk_error *start_together(wk_dispatcher *dispatcher, wk_instance **instances,
                                const wk_warmup *warmup, recruit *starts, uint32_t count)
{
    wk_error *err = NULL;
    for (uint32_t i = 0; i < count && !err; i++) {
        starts[i].warmup = warmup;
        if (!instances[i]->group->passive)
            err = start_worker(dispatcher, instances[i], &starts[i]);
    }
    for (recruit *at = starts; at < starts + count; at++) {
        if (!at->worker)
            continue;
        while (sem_wait(&at->ready) != 0 && errno == EINTR)
            continue;
        sem_destroy(&at->ready);
        if (err)
            wk_error_free(at->error);
        else
            err = at->error;
    }
    return err;
}

/* Under the lock, after a change of crew. All start level, so a new one gets no run of turns. */
static void take_stock(wk_dispatcher *dispatcher)
{
    dispatcher->allows_inline = dispatcher->model_allows_inline;
    const Inference__ModelInstanceGroup *group = NULL;
    bool is_on_cpu = true;
    wk_list_each (link, &dispatcher->crew) {
        wk_worker *worker = WK_CONTAINER_OF(link, wk_worker, link);
        dispatcher->allows_inline &= !wk_instance_is_pinned(worker->instance);
        is_on_cpu &= worker->instance->kind == TRITONSERVER_INSTANCEGROUPKIND_CPU;
        group = worker->instance->group;
        worker->spent = 0;
    }
    dispatcher->extra_group = dispatcher->allows_inline && is_on_cpu ? group : NULL;
    dispatcher->makes_room = dispatcher->allows_inline && is_on_cpu &&
                             !dispatcher->model->is_count_given && dispatcher->max_requests > 1 &&
                             !dispatcher->source->binds_instances && !dispatcher->is_limited;
}

static void enlist(wk_dispatcher *dispatcher, const recruit *starts, uint32_t count)
{
    wk_dispatcher_lock(dispatcher);
    for (const recruit *at = starts; at < starts + count; at++)
        if (at->worker)
            wk_list_append(&dispatcher->crew, &at->worker->link);
    take_stock(dispatcher);
    for (const recruit *at = starts; at < starts + count; at++)
        if (at->worker) {
            dispatcher->busy_count++;
            wk_worker_rest(at->worker);
        }
    wk_dispatcher_unlock(dispatcher);
}

static wk_error *prepare_warm_up(void *data, wk_request *request)
{
    wk_batch_source *source = data;
    return source->prepare_warm_up ? source->prepare_warm_up(source, request) : NULL;
}

static wk_error *add_workers(wk_dispatcher *dispatcher, wk_instance **instances, uint32_t count)
{
    recruit *starts = calloc(count, sizeof *starts);
    if (!starts)
        return wk_error_no_memory();
    wk_warmup *warmup;
    wk_error *err = wk_warmup_new(dispatcher->model, prepare_warm_up, dispatcher->source, &warmup);
    uint32_t width = wk_instances_load_width(dispatcher->model);
    for (uint32_t i = 0; i < count && !err; i += width)
        err =
            start_together(dispatcher, &instances[i], warmup, &starts[i], WK_MIN(width, count - i));
    wk_warmup_free(warmup);
    if (!err)
        enlist(dispatcher, starts, count);
    for (uint32_t i = 0; err && i < count; i++)
        if (starts[i].worker)
            stop_worker(starts[i].worker);
    free(starts);
    return err;
}

wk_error *wk_dispatcher_add(wk_dispatcher *dispatcher, wk_instance **instances, uint32_t count)
{
    if (count == 0)
        return NULL;
    WK_TRY(add_workers(dispatcher, instances, count));
    wk_dispatcher_lock(dispatcher);
    wk_dispatcher_assign(dispatcher, wk_now_ns());
    wk_dispatcher_unlock(dispatcher);
    return NULL;
}

/* Under the lock. Returns the instance's worker if that was idle, and so can stop now. */
static wk_worker *dismiss(wk_dispatcher *dispatcher, const wk_instance *instance)
{
    wk_list *link = dispatcher->crew.next;
    while (WK_CONTAINER_OF(link, wk_worker, link)->instance != instance)
        link = link->next;
    wk_worker *leaving = WK_CONTAINER_OF(link, wk_worker, link);
    wk_list_remove(link);
    leaving->is_leaving = true;
    wk_model_ref(dispatcher->model); /* until its farewell */

    for (wk_worker **idle = &dispatcher->idle; *idle; idle = &(*idle)->next)
        if (*idle == leaving) {
            *idle = leaving->next;
            if (dispatcher->is_limited)
                wk_permit_withdraw(instance->permit);
            return leaving;
        }
    return NULL;
}

void wk_dispatcher_remove(wk_dispatcher *dispatcher, wk_instance **instances, uint32_t count)
{
    wk_worker *idle = NULL;
    wk_dispatcher_lock(dispatcher);
    for (uint32_t i = 0; i < count; i++) {
        if (instances[i]->group->passive)
            continue;
        wk_worker *stopping = dismiss(dispatcher, instances[i]);
        if (stopping) {
            stopping->next = idle;
            idle = stopping;
        }
        instances[i] = NULL;
    }
    take_stock(dispatcher);
    wk_dispatcher_assign(dispatcher, wk_now_ns());
    wk_dispatcher_unlock(dispatcher);

    while (idle) {
        wk_chore *farewell = &idle->farewell;
        idle = idle->next;
        /* An instance's end waits for its calls, which may be this load or be waiting for it. */
        if (dispatcher->model->calls_server)
            wk_reaper_add(dispatcher->model->runtime->reaper, farewell);
        else
            on_farewell(farewell);
    }
    wk_instances_free(instances, count);
}

wk_error *wk_dispatcher_new(wk_model *model, wk_batch_source *source, uint32_t max_requests,
                            wk_dispatcher **out)
{
    *out = NULL;
    bool allows_inline = true;
    const char *setting = wk_model_parameter(model, WK_INLINE_PARAMETER);
    if (setting && !wk_str_to_bool(wk_str_of(setting), &allows_inline))
        return wk_errorf(WK_INVALID_ARG, "parameter %s: expected true or false, got '%s'",
                         WK_INLINE_PARAMETER, setting);
    /* A decoupled model's responses must flow while it executes, and may be made to wait. */
    allows_inline &= model->allows_any_thread && !model->info.decoupled;
    wk_dispatcher *dispatcher = malloc(sizeof *dispatcher);
    if (!dispatcher)
        return wk_error_no_memory();
    *dispatcher = (wk_dispatcher){.model = model,
                                  .source = source,
                                  .max_requests = max_requests,
                                  .cpu_budget = wk_cpu_budget(),
                                  .is_limited = model->runtime->limiter != NULL,
                                  .model_allows_inline = allows_inline,
                                  .granted.fire = wk_dispatcher_on_granted,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&dispatcher->crew);
    wk_cond_init(&dispatcher->came_idle);
    wk_error *err = add_workers(dispatcher, model->instances, model->instance_count);
    if (err)
        wk_dispatcher_free(dispatcher);
    else
        *out = dispatcher;
    return err;
}

void wk_dispatcher_free(wk_dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    wk_dispatcher_lock(dispatcher);
    while (dispatcher->busy_count)
        pthread_cond_wait(&dispatcher->came_idle, &dispatcher->lock);
    for (wk_worker *at = dispatcher->idle; at && dispatcher->is_limited; at = at->next)
        wk_permit_withdraw(at->instance->permit);
    dispatcher->idle = NULL;
    wk_dispatcher_unlock(dispatcher);

    wk_alarm_stop(dispatcher->model->runtime->alarms, &dispatcher->granted);
    for (wk_list *link; (link = wk_list_pop(&dispatcher->crew));)
        stop_worker(WK_CONTAINER_OF(link, wk_worker, link));
    pthread_cond_destroy(&dispatcher->came_idle);
    pthread_mutex_destroy(&dispatcher->lock);
    free(dispatcher);
}
