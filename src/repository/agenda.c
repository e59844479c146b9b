/* agenda.c: the calling thread works too, so an agenda for one model starts no thread. */
#include "repository/agenda.h"

#include "base/thread.h"
#include "repository/plan.h"
#include "telemetry/log.h"

#define MAX_THREADS 64U

typedef struct {
    wk_agenda *agenda;
    bool frees_each;
    pthread_mutex_t lock; /* guards each task's has_begun and is_done too */
    pthread_cond_t progress;
    uint32_t waiting; /* lock */
    uint32_t running; /* lock */
} crew;

wk_error *wk_agenda_add(wk_agenda *agenda, wk_task task)
{
    wk_task *tasks = wk_arena_make_room(&agenda->arena, agenda->tasks, sizeof task, agenda->count,
                                        &agenda->capacity);
    if (!tasks)
        return wk_error_no_memory();
    agenda->tasks = tasks;
    wk_catalog *catalog = &agenda->server->catalog;
    pthread_rwlock_rdlock(&catalog->lock);
    wk_record *record = wk_catalog_find(catalog, task.location.name, task.location.name_space);
    task.served = record ? wk_origin_ref(record->origin) : NULL;
    task.is_current = record && record->is_current;
    pthread_rwlock_unlock(&catalog->lock);
    if (task.kind == WK_TASK_LOAD && !task.order.config && !task.order.origin)
        wk_error_free(/* the load reports that */
                      wk_plan_read_config(agenda->server->runtime.options, &task.location,
                                          &task.preview));
    if (!wk_ensemble_of(task.preview)) {
        wk_config_free(task.preview);
        task.preview = NULL;
    }
    if (task.served && !wk_ensemble_of(task.served->config)) {
        wk_origin_unref(task.served);
        task.served = NULL;
    }
    tasks[agenda->count++] = task;
    return NULL;
}

bool wk_agenda_has(const wk_agenda *agenda, const char *name)
{
    for (uint32_t i = 0; i < agenda->count; i++)
        if (strcmp(agenda->tasks[i].location.name, name) == 0)
            return true;
    return false;
}

const Inference__ModelEnsembling *wk_task_ensemble(const wk_task *task)
{
    const wk_order *order = &task->order;
    if (order->origin)
        return wk_ensemble_of(order->origin->config);
    return wk_ensemble_of(order->config ? order->config : task->preview);
}

void wk_agenda_fini(wk_agenda *agenda)
{
    for (uint32_t i = 0; i < agenda->count; i++) {
        wk_origin_unref(agenda->tasks[i].served);
        wk_config_free(agenda->tasks[i].preview);
        wk_error_free(agenda->tasks[i].verdict.cause);
    }
    wk_arena_fini(&agenda->arena);
}

/* ---- Their order ---- */

/* A model that is going serves until the ensembles that used it have their new members. */
static bool must_follow(const wk_task *task, const wk_task *other)
{
    if (other->kind != WK_TASK_LOAD || other == task)
        return false;
    if (task->kind == WK_TASK_UNLOAD)
        return wk_origin_uses(other->served, task->location.name);
    const Inference__ModelEnsembling *ensemble = wk_task_ensemble(task);
    for (size_t i = 0; ensemble && i < ensemble->n_step; i++)
        if (strcmp(ensemble->step[i]->model_name, other->location.name) == 0)
            return true;
    return false;
}

static wk_error *prepare(wk_agenda *agenda)
{
    agenda->claims = wk_arena_array(&agenda->arena, agenda->count, sizeof *agenda->claims);
    if (!agenda->claims)
        return wk_error_no_memory();
    for (uint32_t i = 0; i < agenda->count; i++) {
        wk_task *task = &agenda->tasks[i];
        task->order.location = &task->location;
        agenda->claims[i] = (wk_claim){.name = task->location.name, .owner = agenda};
        if (task->kind != WK_TASK_UNLOAD && !wk_task_ensemble(task))
            continue;
        for (uint32_t other = 0; other < agenda->count; other++) {
            if (!must_follow(task, &agenda->tasks[other]))
                continue;
            task->needs = wk_arena_make_room(&agenda->arena, task->needs, sizeof other,
                                             task->need_count, &task->need_capacity);
            if (!task->needs)
                return wk_error_no_memory();
            task->needs[task->need_count++] = other;
        }
    }
    return NULL;
}

static wk_task *first_need(const wk_agenda *agenda, const wk_task *task)
{
    for (uint32_t i = 0; i < task->need_count; i++)
        if (!agenda->tasks[task->needs[i]].is_done)
            return &agenda->tasks[task->needs[i]];
    return NULL;
}

/* For when every task that is left waits for another: one that waits for itself, and a message. */
static wk_task *find_circle(const wk_agenda *agenda, wk_task *task, wk_buf *circle)
{
    for (uint32_t i = 0; i < agenda->count; i++)
        task = first_need(agenda, task);
    wk_buf_add_text(circle, task->location.name);
    const wk_task *at = task;
    do {
        at = first_need(agenda, at);
        wk_buf_addf(circle, " -> %s", at->location.name);
    } while (at != task);
    return task;
}

/* NULL once all have begun. */
static wk_task *next_task(crew *self, wk_buf *circle)
{
    const wk_agenda *agenda = self->agenda;
    pthread_mutex_lock(&self->lock);
    wk_task *next = NULL;
    while (self->waiting && !next) {
        wk_task *held_back = NULL;
        for (wk_task *task = agenda->tasks; task < agenda->tasks + agenda->count && !next; task++)
            if (!task->has_begun)
                *(first_need(agenda, task) ? &held_back : &next) = task;
        if (!next && held_back && self->running == 0)
            next = find_circle(agenda, held_back, circle);
        else if (!next)
            pthread_cond_wait(&self->progress, &self->lock);
    }
    if (next) {
        next->has_begun = true;
        self->waiting--;
        self->running++;
    }
    pthread_mutex_unlock(&self->lock);
    return next;
}

/* ---- Running them ---- */

static void change(wk_server *server, wk_task *task)
{
    const wk_location *location = &task->location;
    if (task->kind == WK_TASK_LOAD) {
        wk_error *refusal = wk_server_check_loading(server);
        task->verdict = refusal ? (wk_verdict){WK_FAULT_NONE, WK_ANY_VERSION, refusal}
                                : wk_load(server, &task->order);
    } else if (task->kind == WK_TASK_UNLOAD) {
        wk_record *record =
            wk_catalog_hold_wanted(&server->catalog, location->name, location->name_space);
        if (record) {
            wk_unload(server, record);
            wk_catalog_let_go(&server->catalog, record);
        }
    }
}

static void carry_out(wk_server *server, wk_task *task)
{
    wk_lease lease;
    wk_error *refusal = wk_server_lease(server, task->location.name, &lease);
    if (refusal) {
        task->verdict = (wk_verdict){WK_FAULT_NONE, WK_ANY_VERSION, refusal};
        return;
    }
    change(server, task);
    wk_server_end_lease(server, &lease);
}

static void *work(void *argument)
{
    crew *self = argument;
    wk_agenda *agenda = self->agenda;
    wk_buf circle = {0};
    for (wk_task *task; (task = next_task(self, &circle)); wk_buf_fini(&circle)) {
        /* With namespaces, names alone can suggest a circle where there is none. So it is tried. */
        task->order.circle = circle.len ? wk_buf_text(&circle) : NULL;
        carry_out(agenda->server, task);
        if (self->frees_each) {
            wk_claims_release(&agenda->server->claims, &agenda->claims[task - agenda->tasks], 1);
            wk_review_ensembles(agenda->server);
        }
        pthread_mutex_lock(&self->lock);
        task->is_done = true;
        self->running--;
        pthread_cond_broadcast(&self->progress);
        pthread_mutex_unlock(&self->lock);
    }
    return NULL;
}

static void run_tasks(wk_agenda *agenda, bool frees_each)
{
    crew self = {.agenda = agenda,
                 .frees_each = frees_each,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .progress = PTHREAD_COND_INITIALIZER};
    for (uint32_t i = 0; i < agenda->count; i++)
        self.waiting += !agenda->tasks[i].has_begun;
    unsigned wanted = WK_MIN(agenda->server->runtime.options->load_thread_count, self.waiting);
    if (wk_acting_model(agenda->server))
        wanted = 1; /* other threads would not act for it */
    pthread_t helpers[MAX_THREADS];
    unsigned helper_count = 0;
    while (helper_count + 1 < WK_MIN(wanted, MAX_THREADS)) {
        wk_error *err = wk_thread_start(&helpers[helper_count], "whelk-load", work, &self);
        if (err) {
            WK_LOG_FAILURE(err, "loading with fewer threads");
            break;
        }
        helper_count++;
    }
    work(&self);
    while (helper_count)
        pthread_join(helpers[--helper_count], NULL);
    pthread_cond_destroy(&self.progress);
    pthread_mutex_destroy(&self.lock);
}

wk_error *wk_agenda_run(wk_agenda *agenda)
{
    WK_TRY(prepare(agenda));
    size_t claim_count = wk_acting_model(agenda->server) ? 0 : agenda->count;
    wk_claims_take(&agenda->server->claims, agenda->claims, claim_count);
    run_tasks(agenda, false);
    wk_claims_release(&agenda->server->claims, agenda->claims, claim_count);
    wk_review_ensembles(agenda->server);
    return NULL;
}

wk_error *wk_agenda_claim_free_part(wk_agenda *agenda)
{
    WK_TRY(prepare(agenda));
    for (uint32_t i = 0; i < agenda->count; i++)
        if (!wk_claims_try(&agenda->server->claims, &agenda->claims[i]))
            agenda->tasks[i].has_begun = agenda->tasks[i].is_done = true;
    return NULL;
}

void wk_agenda_run_claimed_part(wk_agenda *agenda)
{
    run_tasks(agenda, true);
}
