/* server.c: see server.h. */
#include "repository/server.h"

#include "base/clock.h"
#include "repository/agent.h"
#include "repository/control.h"
#include "repository/loader.h"
#include "telemetry/log.h"

#include <unistd.h>

#define ENSEMBLE_LOOK_US 1000

static wk_error *start(wk_server *server)
{
    wk_options *options = server->runtime.options;
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_UNUSED, at));)
        WK_LOG_WARNING("%s has no effect: %s", at->key, at->value);
    WK_TRY(wk_agents_settle_folder(options));
    wk_error *err = wk_control_start(server);
    options->start_cancelled = NULL; /* its argument was only borrowed */
    return err;
}

static wk_error *find_model(wk_server *server, const char *name_space, const char *name,
                            int64_t version, wk_model **out)
{
    return wk_catalog_acquire(&server->catalog, name_space, name, version, out);
}

wk_error *wk_server_new(const wk_options *options, wk_server **out)
{
    *out = NULL;
    wk_server *server = wk_zalloc(sizeof *server);
    if (!server)
        return wk_error_no_memory();
    server->exit_timeout_s = options->exit_timeout_s;
    wk_catalog_init(&server->catalog, options->namespacing);
    wk_repositories_init(&server->repositories);
    wk_claims_init(&server->claims);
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
        const wk_model *model = record->entries[i].model;
        if (model && !model->backend && model->references > 1)
            return true;
    }
    return false;
}

/* A nested ensemble looks for its members only when its step starts. */
static void await_ensembles(wk_server *server, uint64_t deadline_ns)
{
    while (wk_catalog_visit(&server->catalog, NULL, is_busy_ensemble, NULL) &&
           wk_now_ns() < deadline_ns)
        usleep(ENSEMBLE_LOOK_US);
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
    server->phase = WK_STOPPED;
    wk_error_free(wk_server_drain(server)); /* without it, queue delays merely run their course */
    uint64_t deadline_ns = wk_time_after(wk_now_ns(), server->exit_timeout_s, WK_SECOND);
    if (!wk_claims_await_idle(&server->claims, deadline_ns))
        return wk_errorf(WK_INTERNAL,
                         "Exit timeout expired. Exiting immediately. After %u seconds, a model is "
                         "still loading",
                         server->exit_timeout_s);
    await_ensembles(server, deadline_ns);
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
    bool has_stopped = atomic_load_explicit(&server->phase, memory_order_relaxed) == WK_STOPPED;
    return has_stopped ? wk_errorf(WK_UNAVAILABLE, "Server exiting") : NULL;
}

bool wk_server_may_load(wk_server *server)
{
    const wk_options *options = server->runtime.options;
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

static bool is_lacking(wk_record *record, void *context)
{
    (void)context;
    return record->is_lacking;
}

wk_error *wk_server_is_ready(wk_server *server, bool *out)
{
    *out = server->phase == WK_SERVING;
    if (!*out || !server->runtime.options->strict_readiness)
        return NULL;
    *out = !wk_catalog_visit(&server->catalog, NULL, is_lacking, NULL);
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    for (size_t i = 0; i < models.count && *out; i++)
        *out = wk_model_is_ready(models.items[i]);
    wk_models_fini(&models);
    return err;
}

wk_error *wk_server_acquire(wk_server *server, const char *name, int64_t version, wk_model **out)
{
    *out = NULL;
    WK_TRY(wk_server_check_running(server));
    return wk_catalog_acquire(&server->catalog, NULL, name, version, out);
}
