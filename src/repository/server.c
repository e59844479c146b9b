/* server.c: see server.h. */
#include "repository/server.h"

#include "base/clock.h"
#include "repository/agent.h"
#include "repository/control.h"
#include "repository/loader.h"
#include "sched/turn.h"
#include "telemetry/log.h"

#include <unistd.h>

#define CALLER_LOOK_US 1000
#define NO_TELEMETRY "ORT_DISABLE_TELEMETRY"

static wk_error *start(wk_server *server)
{
    wk_options *options = server->runtime.options;
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_UNUSED, at));)
        WK_LOG_WARNING("%s has no effect: %s", at->key, at->value);
    if (options->model_memory_limit) /* or they could not be weighed */
        options->load_thread_count = 1;
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_NEEDS_GPU, at));)
        if (!wk_gpu_count())
            WK_LOG_WARNING("%s has no effect: there is no GPU: %s", at->key, wk_gpu_absence());
    WK_TRY(wk_agents_settle_folder(options));
    wk_error *err = wk_control_start(server);
    if (!err && options->model_memory_limit &&
        server->runtime.model_bytes > options->model_memory_limit)
        WK_LOG_WARNING(
            "the models that were named at the start are pinned, and their %llu KiB exceed "
            "the limit for models (--model-memory-limit): no other will load",
            (unsigned long long)(server->runtime.model_bytes >> 10));
    options->start_cancelled = NULL; /* its argument was only borrowed */
    return err;
}

static wk_error *find_model(wk_server *server, const char *name_space, const char *name,
                            int64_t version, wk_model **out)
{
    return wk_catalog_acquire(&server->catalog, name_space, name, version, out);
}

/* A backend that opens ONNX Runtime sets this if nobody has. But by then other loads may be reading
 * the environment, to start a Python, and no lock guards that. */
static wk_error *settle_environment(void)
{
    const char *value = getenv(NO_TELEMETRY);
    bool is_set = (value && strcmp(value, "1") == 0) || setenv(NO_TELEMETRY, "1", 1) == 0;
    return is_set ? NULL : wk_error_no_memory();
}

wk_error *wk_server_new(const wk_options *options, wk_server **out)
{
    *out = NULL;
    WK_TRY(settle_environment());
    wk_server *server = wk_zalloc(sizeof *server);
    if (!server)
        return wk_error_no_memory();
    server->exit_timeout_s = options->exit_timeout_s;
    server->started_unix_ns = wk_unix_ns();
    wk_catalog_init(&server->catalog, options->namespacing);
    wk_repositories_init(&server->repositories);
    wk_claims_init(&server->claims);
    pthread_mutex_init(&server->demand.lock, NULL);
    wk_poller_init(&server->poller);
    wk_host_metrics_init(&server->host_metrics, options->metrics_interval_ms);
    wk_error *err = wk_runtime_init(&server->runtime, server, options);
    server->runtime.acquire = find_model;
    if (!err)
        err = start(server);
    if (err)
        WK_LOG_FAILURE(wk_server_free(server), "failed to stop");
    else
        *out = server;
    return err;
}

wk_error *wk_server_free(wk_server *server)
{
    WK_TRY(wk_server_stop(server));
    wk_runtime_fini(&server->runtime);
    pthread_mutex_destroy(&server->demand.lock);
    wk_poller_fini(&server->poller);
    wk_claims_fini(&server->claims);
    wk_repositories_fini(&server->repositories);
    wk_catalog_fini(&server->catalog);
    wk_host_metrics_fini(&server->host_metrics);
    free(server);
    return NULL;
}

wk_error *wk_server_drain(wk_server *server)
{
    atomic_compare_exchange_strong(&server->phase, &(wk_server_phase){WK_SERVING}, WK_DRAINING);
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    for (size_t i = 0; i < models.count; i++)
        models.items[i]->scheduler->kind->drain(models.items[i]->scheduler);
    wk_models_fini(&models);
    return err;
}

static bool is_busy_ensemble(wk_record *record, void *context)
{
    (void)context;
    for (size_t i = 0; i < record->count; i++) {
        wk_model *model = record->entries[i].model;
        if (!model || model->backend)
            continue;
        wk_refcount_gather(&model->references);
        if (model->references.total > 1)
            return true;
    }
    return false;
}

/* A nested ensemble looks for its members only when its step starts, and other models for those
 * that they call only when they do. */
static void await_callers(wk_server *server, uint64_t deadline_ns)
{
    while ((wk_catalog_visit(&server->catalog, NULL, is_busy_ensemble, NULL) ||
            server->runtime.calls.owed) &&
           wk_now_ns() < deadline_ns)
        usleep(CALLER_LOOK_US);
}

static void unload_all(wk_server *server)
{
    wk_claim claim = {.name = "", .owner = &claim}; /* only against a second stop */
    wk_claims_take(&server->claims, &claim, 1);
    for (wk_record *record; (record = wk_catalog_hold_wanted(&server->catalog, NULL, NULL));) {
        wk_unload(server, record);
        wk_catalog_let_go(&server->catalog, record);
    }
    wk_claims_release(&server->claims, &claim, 1);
}

wk_error *wk_server_stop(wk_server *server)
{
    wk_server_phase phase = server->phase;
    while (phase < WK_FINISHING &&
           !atomic_compare_exchange_weak(&server->phase, &phase, WK_FINISHING))
        continue;
    wk_error_free(wk_server_drain(server)); /* without it, queue delays merely run their course */
    uint64_t deadline_ns = wk_time_after(wk_now_ns(), server->exit_timeout_s, WK_SECOND);
    if (wk_claims_await_idle(&server->claims, deadline_ns))
        await_callers(server, deadline_ns);
    server->phase = WK_STOPPED;
    if (!wk_claims_await_idle(&server->claims, deadline_ns))
        return wk_errorf(WK_INTERNAL,
                         "Exit timeout expired. Exiting immediately. After %u seconds, a model is "
                         "still loading",
                         server->exit_timeout_s);
    unload_all(server);
    size_t left = wk_runtime_await_models(&server->runtime, deadline_ns);
    if (left == 0)
        return NULL;
    return wk_errorf(WK_INTERNAL,
                     "Exit timeout expired. Exiting immediately. After %u seconds, %zu model "
                     "versions still have requests or responses that were not deleted, or "
                     "wait for their backends to finalize them",
                     server->exit_timeout_s, left);
}

wk_error *wk_server_check_running(wk_server *server)
{
    wk_server_phase phase = atomic_load_explicit(&server->phase, memory_order_relaxed);
    if (phase < WK_FINISHING || (phase == WK_FINISHING && wk_acting_model(server)))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "Server exiting");
}

bool wk_server_may_load(wk_server *server)
{
    const wk_options *options = server->runtime.options;
    const wk_model *actor = wk_acting_model(server);
    if (actor)
        return server->phase <= (actor->is_loading ? WK_SERVING : WK_FINISHING);
    return server->phase == WK_SERVING &&
           !(options->start_cancelled &&
             options->start_cancelled(options->start_cancelled_argument));
}

wk_error *wk_server_check_loading(wk_server *server)
{
    if (wk_server_may_load(server))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "Server not ready: it is stopping, and loads no more models");
}

wk_error *wk_server_lease(wk_server *server, const char *name, wk_lease *lease)
{
    const wk_model *actor = wk_acting_model(server);
    *lease = (wk_lease){.name = name,
                        .needed_by = actor && actor->is_loading ? actor->info.name : NULL,
                        .is_inner = actor != NULL};
    if (actor)
        WK_TRY(wk_inner_call_for_load(name, &lease->wait));
    wk_error *err = wk_lease_take(&server->claims, lease);
    if (err && lease->wait)
        wk_inner_call_end(lease->wait);
    return err;
}

void wk_server_end_lease(wk_server *server, wk_lease *lease)
{
    wk_lease_end(&server->claims, lease);
    if (lease->wait)
        wk_inner_call_end(lease->wait);
}

size_t wk_server_live_sequences(wk_server *server)
{
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    size_t total = err != NULL; /* there may be one, so a caller that waits asks again */
    wk_error_free(err);
    for (size_t i = 0; i < models.count; i++) {
        wk_scheduler *scheduler = models.items[i]->scheduler;
        if (scheduler->kind->live_sequences)
            total += scheduler->kind->live_sequences(scheduler);
    }
    wk_models_fini(&models);
    return total;
}

/* A model that loads on demand is no reason to send the others' requests elsewhere. */
static bool is_lacking(wk_record *record, void *context)
{
    const wk_options *options = context;
    return record->is_lacking && (record->is_requested || !options->on_demand);
}

bool wk_server_seems_ready(wk_server *server)
{
    return server->phase == WK_SERVING && !server->is_unready &&
           !(server->runtime.options->strict_readiness &&
             wk_catalog_visit(&server->catalog, NULL, is_lacking, server->runtime.options));
}

static WHELK_Readiness readiness_of(wk_model *model, bool may_wait, wk_error **reason)
{
    if (!may_wait)
        return wk_model_has_readiness_check(model) ? WHELK_MUST_WAIT : WHELK_READY;
    *reason = wk_model_check_ready(model);
    return *reason ? WHELK_NOT_READY : WHELK_READY;
}

/* An ensemble's members are among the models, so they are asked only once. */
static wk_error *readiness_of_all(wk_server *server, bool may_wait, WHELK_Readiness *out,
                                  wk_error **reason)
{
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    *out = err ? WHELK_NOT_READY : WHELK_READY;
    for (size_t i = 0; i < models.count && *out == WHELK_READY; i++) {
        wk_model *model = models.items[i];
        if (model->backend)
            *out = readiness_of(model, may_wait, reason);
        if (*reason)
            *reason = wk_error_wrap(*reason, "model '%s'", model->info.name);
    }
    wk_models_fini(&models);
    return err;
}

/* It may have been loaded since the caller looked. */
static WHELK_Readiness readiness_on_demand(wk_server *server, const char *name, int64_t version)
{
    if (wk_demand_would_load(server, name, version))
        return WHELK_READY;
    wk_model *model;
    wk_error_free(wk_server_find(server, name, version, &model));
    wk_model_unref(model);
    return model ? WHELK_READY : WHELK_NOT_READY;
}

wk_error *wk_server_readiness(wk_server *server, const char *name, int64_t version, bool may_wait,
                              WHELK_Readiness *out, wk_error **reason)
{
    *out = WHELK_NOT_READY;
    *reason = NULL;
    if (name) {
        wk_model *model;
        wk_error_free(wk_server_find(server, name, version, &model));
        if (model && (server->phase == WK_SERVING || wk_acting_model(server)))
            *out = readiness_of(model, may_wait, reason);
        wk_model_unref(model);
        if (!model && server->runtime.options->on_demand && server->phase == WK_SERVING)
            *out = may_wait ? readiness_on_demand(server, name, version) : WHELK_MUST_WAIT;
    } else if (wk_server_seems_ready(server)) {
        if (server->runtime.options->strict_readiness)
            return readiness_of_all(server, may_wait, out, reason);
        *out = WHELK_READY;
    }
    return NULL;
}

wk_error *wk_server_find(wk_server *server, const char *name, int64_t version, wk_model **out)
{
    *out = NULL;
    WK_TRY(wk_server_check_running(server));
    return wk_catalog_acquire(&server->catalog, NULL, name, version, out);
}

wk_error *wk_server_acquire(wk_server *server, const char *name, int64_t version, wk_model **out)
{
    wk_error *err = wk_server_find(server, name, version, out);
    if (!err || !server->runtime.options->on_demand || wk_turn_is_open())
        return err;
    wk_error_free(err);
    WK_TRY(wk_server_check_running(server));
    return wk_demand_acquire(server, name, version, out);
}
