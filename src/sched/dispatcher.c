/* dispatcher.c: see dispatcher.h. A worker is always in one of three states: idle, on the idle
 * list; running on its thread; or borrowed by a turn. Only the one who took it off the list touches
 * its batch. */
#include "sched/dispatcher.h"

#include "base/thread.h"
#include "model/model.h"
#include "sched/cost.h"
#include "sched/turn.h"

#include <errno.h>
#include <semaphore.h>

typedef struct worker {
    wk_dispatcher *dispatcher;
    wk_instance *instance;
    struct worker *next; /* on the idle list, or the list to wake */
    wk_batch batch;      /* empty at a wake-up that means stop */
    sem_t wake;
    pthread_t thread;
    bool has_thread;
    wk_error *start_error;
} worker;

struct wk_dispatcher {
    wk_model *model;
    wk_batch_source *source;
    bool allows_inline;
    pthread_mutex_t lock;
    pthread_cond_t came_idle;
    worker *idle;        /* lock; the latest first, as its caches are warm */
    worker *to_wake;     /* lock */
    uint32_t busy_count; /* lock */
    wk_cost cost;        /* lock */
    uint32_t worker_count;
    worker workers[];
};

/* Relaxed: it is only a hint. Batches that run in a turn never touch it. */
static atomic_uint busy_threads;

bool wk_dispatchers_are_idle(void)
{
    return atomic_load_explicit(&busy_threads, memory_order_relaxed) == 0;
}

void wk_dispatcher_lock(wk_dispatcher *dispatcher)
{
    pthread_mutex_lock(&dispatcher->lock);
}

void wk_dispatcher_unlock(wk_dispatcher *dispatcher)
{
    /* Waking after unlocking spares the woken thread a wait for the lock. Until it is woken, its
     * batch keeps the model alive; afterwards nothing of it may be touched. */
    worker *next = dispatcher->to_wake;
    dispatcher->to_wake = NULL;
    pthread_mutex_unlock(&dispatcher->lock);
    while (next) {
        worker *woken = next;
        next = woken->next;
        sem_post(&woken->wake);
    }
}

static bool take_batch(worker *taker, uint64_t now_ns)
{
    wk_batch_source *source = taker->dispatcher->source;
    taker->batch.count = 0;
    taker->batch.input_bytes = 0;
    source->take(source, taker->instance, now_ns, &taker->batch);
    return taker->batch.count > 0;
}

/* An idle worker with a batch, or NULL. */
static worker *claim(wk_dispatcher *dispatcher, uint64_t now_ns)
{
    for (worker **link = &dispatcher->idle; *link; link = &(*link)->next) {
        worker *claimed = *link;
        if (take_batch(claimed, now_ns)) {
            *link = claimed->next;
            dispatcher->busy_count++;
            return claimed;
        }
        if (!dispatcher->source->binds_instances)
            break;
    }
    return NULL;
}

static void make_idle(worker *freed)
{
    wk_dispatcher *dispatcher = freed->dispatcher;
    freed->next = dispatcher->idle;
    dispatcher->idle = freed;
    if (--dispatcher->busy_count == 0)
        pthread_cond_signal(&dispatcher->came_idle);
}

static void send_to_thread(worker *claimed)
{
    atomic_fetch_add_explicit(&busy_threads, 1, memory_order_relaxed);
    claimed->next = claimed->dispatcher->to_wake;
    claimed->dispatcher->to_wake = claimed;
}

void wk_dispatcher_assign(wk_dispatcher *dispatcher, uint64_t now_ns)
{
    for (worker *claimed; (claimed = claim(dispatcher, now_ns));)
        send_to_thread(claimed);
}

/* Called without the lock, and returns with it. Returns the time afterwards. */
static uint64_t execute(worker *running, uint64_t start_ns, bool is_inline)
{
    wk_dispatcher *dispatcher = running->dispatcher;
    wk_instance_execute(running->instance, running->batch.requests, running->batch.count);
    uint64_t end_ns = wk_now_ns();
    wk_dispatcher_lock(dispatcher);
    wk_cost_record(&dispatcher->cost, running->batch.input_bytes, end_ns - start_ns, is_inline);
    if (dispatcher->source->finish)
        dispatcher->source->finish(dispatcher->source, running->instance, end_ns);
    return end_ns;
}

static void run_in_turn(void *subject, uint64_t until_ns)
{
    wk_dispatcher *dispatcher = subject;
    wk_model *model = dispatcher->model;
    wk_dispatcher_lock(dispatcher);
    uint64_t now_ns = wk_now_ns();
    for (worker *claimed; (claimed = claim(dispatcher, now_ns));) {
        if (now_ns >= until_ns ||
            !wk_cost_is_cheap(&dispatcher->cost, claimed->batch.input_bytes)) {
            send_to_thread(claimed);
            continue;
        }
        wk_dispatcher_unlock(dispatcher);
        now_ns = execute(claimed, now_ns, true);
        make_idle(claimed);
    }
    wk_dispatcher_unlock(dispatcher);
    wk_model_unref(model);
}

void wk_dispatcher_offer(wk_dispatcher *dispatcher, const wk_request *request)
{
    bool is_cheap =
        dispatcher->allows_inline && wk_cost_is_cheap(&dispatcher->cost, request->byte_size);
    wk_turn_answer answer = is_cheap ? wk_turn_add(run_in_turn, dispatcher) : WK_TURN_REFUSED;
    if (answer == WK_TURN_ADDED)
        wk_model_ref(dispatcher->model);
    else if (answer == WK_TURN_REFUSED)
        wk_dispatcher_assign(dispatcher, request->factory->submitted_ns);
}

static bool await_batch(worker *self)
{
    while (sem_wait(&self->wake) != 0 && errno == EINTR)
        continue;
    return self->batch.count > 0;
}

static void *run_worker(void *argument)
{
    worker *self = argument;
    wk_dispatcher *dispatcher = self->dispatcher;
    self->start_error = wk_instance_adopt_thread(self->instance);
    wk_dispatcher_lock(dispatcher);
    make_idle(self);
    wk_dispatcher_unlock(dispatcher);

    while (await_batch(self)) {
        for (bool has_batch = true; has_batch;) {
            uint64_t now_ns = execute(self, wk_now_ns(), false);
            has_batch = take_batch(self, now_ns);
            if (has_batch || dispatcher->source->binds_instances)
                wk_dispatcher_assign(dispatcher, now_ns);
            if (!has_batch)
                make_idle(self);
            wk_dispatcher_unlock(dispatcher);
        }
        atomic_fetch_sub_explicit(&busy_threads, 1, memory_order_relaxed);
    }
    return NULL;
}

static void await_idle(wk_dispatcher *dispatcher)
{
    wk_dispatcher_lock(dispatcher);
    while (dispatcher->busy_count)
        pthread_cond_wait(&dispatcher->came_idle, &dispatcher->lock);
    wk_dispatcher_unlock(dispatcher);
}

static wk_error *start_worker(wk_dispatcher *dispatcher, wk_instance *instance,
                              uint32_t max_requests)
{
    worker *added = &dispatcher->workers[dispatcher->worker_count++];
    *added = (worker){.dispatcher = dispatcher, .instance = instance};
    sem_init(&added->wake, 0, 0);
    added->batch.requests = (wk_request **)calloc(max_requests, sizeof(wk_request *));
    if (!added->batch.requests)
        return wk_error_no_memory();
    dispatcher->busy_count++; /* no other worker is running yet */
    wk_error *err = wk_thread_start(&added->thread, instance->name, run_worker, added);
    if (err) {
        dispatcher->busy_count--;
        return err;
    }
    added->has_thread = true;
    await_idle(dispatcher);
    return added->start_error;
}

static wk_error *start_workers(wk_dispatcher *dispatcher, uint32_t max_requests)
{
    wk_model *model = dispatcher->model;
    bool allows_inline = true;
    const char *setting = wk_model_parameter(model, WK_INLINE_PARAMETER);
    if (setting && !wk_str_to_bool(wk_str_of(setting), &allows_inline))
        return wk_errorf(WK_INVALID_ARG, "parameter %s: expected true or false, got '%s'",
                         WK_INLINE_PARAMETER, setting);
    for (wk_instance *at = model->instances; at < model->instances + model->instance_count; at++) {
        if (at->group->passive)
            continue;
        allows_inline &= !at->host_policy.has_cores && !at->host_policy.has_node;
        WK_TRY(start_worker(dispatcher, at, max_requests));
    }
    dispatcher->allows_inline = allows_inline && model->allows_any_thread;
    if (dispatcher->worker_count == 0)
        return wk_errorf(WK_INVALID_ARG,
                         "every instance of model '%s' is passive, so no request would ever run",
                         model->info.name);
    return NULL;
}

wk_error *wk_dispatcher_new(wk_model *model, wk_batch_source *source, uint32_t max_requests,
                            wk_dispatcher **out)
{
    *out = NULL;
    wk_dispatcher *dispatcher =
        wk_zalloc(sizeof *dispatcher + model->instance_count * sizeof(worker));
    if (!dispatcher)
        return wk_error_no_memory();
    dispatcher->model = model;
    dispatcher->source = source;
    pthread_mutex_init(&dispatcher->lock, NULL);
    wk_cond_init(&dispatcher->came_idle);
    wk_error *err = start_workers(dispatcher, max_requests);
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
    await_idle(dispatcher);
    for (worker *at = dispatcher->workers; at < dispatcher->workers + dispatcher->worker_count;
         at++) {
        if (at->has_thread) {
            at->batch.count = 0;
            sem_post(&at->wake);
            pthread_join(at->thread, NULL);
        }
        sem_destroy(&at->wake);
        free((void *)at->batch.requests);
    }
    pthread_cond_destroy(&dispatcher->came_idle);
    pthread_mutex_destroy(&dispatcher->lock);
    free(dispatcher);
}
