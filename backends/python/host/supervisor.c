/* supervisor.c: starts, restarts and ends an instance's worker. Only the keeper, a thread,
 * replaces it. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "base/clock.h"
#include "base/resident.h"
#include "base/thread.h"
#include "python/host/supervisor_internal.h"

#define FIRST_PAUSE_NS (100 * WK_MS)
#define LONGEST_PAUSE_NS (10 * WK_SECOND)
#define STEADY_NS (10 * WK_SECOND) /* after a life this long, the pauses start afresh */

/* Under the lock. Takes err. */
static void set_cause(wk_py_supervisor *self, wk_error *err, bool cannot_start)
{
    wk_error_free(self->cause);
    self->cause = err;
    self->cannot_start = cannot_start;
    pthread_cond_broadcast(&self->changed);
}

/* Under the lock, which it drops meanwhile. */
static void try_restart(wk_py_supervisor *self)
{
    wk_py_worker *worker = NULL;
    pthread_mutex_unlock(&self->lock);
    wk_error *err = wk_py_worker_new(self->program, &worker);
    pthread_mutex_lock(&self->lock);
    if (!err && !self->is_stopping) {
        self->starting = worker;
        pthread_mutex_unlock(&self->lock);
        err = wk_py_worker_initialize(worker, self->instance);
        pthread_mutex_lock(&self->lock);
        self->starting = NULL;
    }
    if (!err && !self->is_stopping) {
        self->worker = worker;
        set_cause(self, NULL, false);
        WK_HOST_LOG(INFO, "the Python worker of '%s' has been restarted", worker->name);
        return;
    }
    if (err && !self->is_stopping) {
        err = wk_error_wrap(err, "the Python worker of model '%s' ended, and cannot be restarted",
                            self->program->name);
        WK_HOST_LOG(ERROR, "%s", err->message);
        set_cause(self, err, true);
    } else {
        wk_error_free(err);
    }
    pthread_mutex_unlock(&self->lock);
    wk_py_worker_free(worker);
    pthread_mutex_lock(&self->lock);
}

/* Under the lock. */
static void restart(wk_py_supervisor *self)
{
    while (!self->worker && !self->is_stopping) {
        uint64_t due_ns = wk_now_ns() + self->pause_ns;
        self->pause_ns = WK_MIN(2 * self->pause_ns, LONGEST_PAUSE_NS);
        while (!self->is_stopping && wk_cond_wait_until(&self->changed, &self->lock, due_ns))
            continue;
        if (!self->is_stopping)
            try_restart(self);
    }
}

/* Under the lock, which it drops meanwhile. */
static void bury(wk_py_supervisor *self)
{
    wk_py_worker *ended = self->worker;
    self->worker = NULL;
    self->overdue_ns = wk_now_ns() + self->pause_ns +
                       (uint64_t)self->program->settings->exit_timeout_s * WK_SECOND;
    set_cause(self, wk_py_worker_check_alive(ended), false);
    WK_HOST_LOG(ERROR, "%s. Restarting it in %.1f s", self->cause->message,
                (double)self->pause_ns / WK_SECOND);
    while (self->loans)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    wk_py_worker_free(ended);
    pthread_mutex_lock(&self->lock);
}

/* Those of a worker that holds up an unload for nobody. Otherwise none. */
static wk_py_census idle_tickets(wk_py_worker *worker)
{
    if (!WHELK_ModelIsLeaving || !WHELK_ModelIsLeaving(worker->program->model))
        return (wk_py_census){0};
    wk_py_census census = wk_py_tickets_count(&worker->desk.tickets);
    return census.awaited ? (wk_py_census){0} : census;
}

/* Brings the end about if the same requests have held up an unload, for nobody, from one look to
 * the next. */
static void await_end(wk_py_worker *worker)
{
    int timeout_s = worker->program->settings->exit_timeout_s;
    wk_py_census before = {0};
    while (!wk_py_child_await(worker->child, wk_now_ns() + (uint64_t)timeout_s * WK_SECOND)) {
        wk_py_census now = idle_tickets(worker);
        if (now.count && now.count == before.count && now.id_sum == before.id_sum) {
            WK_HOST_LOG(WARN,
                        "'%s' has delayed its unload for %d s (stub-timeout-seconds) with requests "
                        "that were cancelled or answered, so its worker is killed",
                        worker->name, timeout_s);
            wk_py_child_kill(worker->child);
        }
        before = now;
    }
}

static void *keep(void *argument)
{
    wk_py_supervisor *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->is_stopping) {
        wk_py_worker *worker = self->worker;
        uint64_t born_ns = wk_now_ns();
        pthread_mutex_unlock(&self->lock);
        await_end(worker);
        pthread_mutex_lock(&self->lock);
        if (self->is_stopping)
            break;
        if (wk_now_ns() - born_ns >= STEADY_NS)
            self->pause_ns = FIRST_PAUSE_NS;
        bury(self);
        restart(self);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void destroy(wk_py_supervisor *self)
{
    wk_py_worker_free(self->worker);
    wk_error_free(self->cause);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* A process takes its CPUs and its memory node from the thread that starts it, so a spare would
 * miss a host policy. */
static bool has_host_policy(TRITONBACKEND_ModelInstance *instance)
{
    TRITONSERVER_Message *message = NULL;
    json_t *policies = NULL;
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceHostPolicy(instance, &message));
    if (!err)
        err = wk_host_read_json(message, &policies);
    bool has_one = err || json_object_size(json_object_iter_value(json_object_iter(policies)));
    json_decref(policies);
    wk_error_free(err);
    return has_one;
}

/* The server cannot see it, as it is in another process. */
static void report_memory(const wk_py_supervisor *self)
{
    TRITONSERVER_BufferAttributes *usage = NULL;
    uint64_t bytes = wk_resident_bytes(wk_py_child_id(self->worker->child));
    TRITONSERVER_Error *error = TRITONSERVER_BufferAttributesNew(&usage);
    if (!error)
        error = TRITONSERVER_BufferAttributesSetByteSize(usage, bytes);
    if (!error)
        error = TRITONBACKEND_ModelInstanceReportMemoryUsage(self->instance, &usage, 1);
    wk_host_log_failure(error, "report a worker's memory");
    if (usage)
        wk_host_log_failure(TRITONSERVER_BufferAttributesDelete(usage), "delete attributes");
}

wk_error *wk_py_supervisor_new(const wk_py_program *program, TRITONBACKEND_ModelInstance *instance,
                               wk_py_worker *spare, wk_py_supervisor **out)
{
    wk_py_supervisor *self = malloc(sizeof *self);
    *out = NULL;
    if (!self || has_host_policy(instance) || (spare && wk_py_child_await(spare->child, 0))) {
        wk_py_worker_free(spare);
        spare = NULL;
    }
    if (!self)
        return wk_error_no_memory();
    *self = (wk_py_supervisor){.program = program,
                               .instance = instance,
                               .pause_ns = FIRST_PAUSE_NS,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .worker = spare};
    wk_cond_init(&self->changed);
    wk_list_init(&self->turns);
    wk_error *err = spare ? NULL : wk_py_worker_new(program, &self->worker);
    if (!err)
        err = wk_py_worker_initialize(self->worker, instance);
    if (!err)
        report_memory(self);
    if (!err)
        err = wk_thread_start(&self->keeper, "whelk-py-keep", keep, self);
    if (err)
        destroy(self);
    else
        *out = self;
    return err;
}

void wk_py_crew_init(wk_py_crew *crew)
{
    *crew = (wk_py_crew){.lock = PTHREAD_MUTEX_INITIALIZER};
    wk_list_init(&crew->members);
}

void wk_py_crew_fini(wk_py_crew *crew)
{
    pthread_mutex_destroy(&crew->lock);
}

void wk_py_supervisor_join(wk_py_supervisor *supervisor, wk_py_crew *crew)
{
    supervisor->crew = crew;
    pthread_mutex_lock(&crew->lock);
    wk_list_append(&crew->members, &supervisor->crew_link);
    pthread_mutex_unlock(&crew->lock);
}

void wk_py_supervisor_free(wk_py_supervisor *supervisor)
{
    if (!supervisor)
        return;
    if (supervisor->crew) {
        pthread_mutex_lock(&supervisor->crew->lock);
        wk_list_remove(&supervisor->crew_link);
        pthread_mutex_unlock(&supervisor->crew->lock);
    }
    pthread_mutex_lock(&supervisor->lock);
    while (supervisor->loans)
        pthread_cond_wait(&supervisor->changed, &supervisor->lock);
    supervisor->is_stopping = true;
    wk_py_worker *worker = supervisor->worker; /* which the keeper now leaves alone */
    if (supervisor->starting)
        wk_py_child_kill(supervisor->starting->child);
    pthread_cond_broadcast(&supervisor->changed);
    pthread_mutex_unlock(&supervisor->lock);
    if (worker)
        wk_py_worker_end(worker);
    pthread_join(supervisor->keeper, NULL);
    destroy(supervisor);
}
