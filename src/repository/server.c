/* server.c: see server.h. */
#include "repository/server.h"

#include "base/clock.h"
#include "repository/describe.h"
#include "repository/loader.h"
#include "telemetry/log.h"

#define MAX_FAILURES_NAMED 5

typedef struct {
    size_t count;
    wk_buf text;
} failures;

/* One line, since it is the last that a server which cannot start prints. */
static void note_failure(const wk_entry *entry, void *context)
{
    failures *seen = context;
    if (!entry->reason || ++seen->count > MAX_FAILURES_NAMED)
        return;
    wk_buf_addf(&seen->text, "%s'%s'", seen->count > 1 ? "; " : "", entry->name);
    if (entry->version != WK_ANY_VERSION)
        wk_buf_addf(&seen->text, " version %lld", (long long)entry->version);
    wk_str message = wk_str_of(entry->reason->message);
    wk_buf_add_text(&seen->text, ": ");
    wk_buf_add_str(&seen->text, wk_str_trim(wk_str_cut(&message, '\n')));
}

static wk_error *check_loads(wk_server *server)
{
    failures seen = {0};
    wk_catalog_each(&server->catalog, note_failure, &seen);
    if (seen.count > MAX_FAILURES_NAMED)
        wk_buf_addf(&seen.text, "; and %zu more", seen.count - MAX_FAILURES_NAMED);
    wk_error *err = NULL;
    if (seen.count)
        err = wk_errorf(WK_INTERNAL, "failed to load all models: %s", wk_buf_text(&seen.text));
    wk_buf_fini(&seen.text);
    return err;
}

static wk_error *start(wk_server *server)
{
    const wk_options *options = server->runtime.options;
    if (options->control_mode == TRITONSERVER_MODEL_CONTROL_EXPLICIT)
        return wk_errorf(WK_UNSUPPORTED,
                         "model control mode 'explicit' is not supported: whelk loads every model "
                         "of its repositories at start. Leave the mode out");
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_UNUSED, at));)
        WK_LOG_WARNING("%s has no effect: %s", at->key, at->value);

    wk_locations locations;
    wk_error *err = wk_scan(options, &locations);
    if (!err && locations.count == 0)
        WK_LOG_WARNING("no model was found: a repository holds NAME/1/model.onnx for each model");
    if (!err)
        err = wk_load_models(&server->runtime, &server->catalog, &locations);
    wk_locations_fini(&locations);
    WK_TRY(err);
    wk_log_model_table(&server->catalog);
    return options->exit_on_error ? check_loads(server) : NULL;
}

static wk_error *find_model(wk_server *server, const char *name_space, const char *name,
                            int64_t version, wk_model **out)
{
    (void)name_space;
    return wk_catalog_acquire(&server->catalog, name, version, out);
}

wk_error *wk_server_new(const wk_options *options, wk_server **out)
{
    *out = NULL;
    wk_server *server = wk_zalloc(sizeof *server);
    if (!server)
        return wk_error_no_memory();
    server->exit_timeout_s = options->exit_timeout_s;
    wk_catalog_init(&server->catalog);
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
    wk_catalog_fini(&server->catalog);
    wk_runtime_fini(&server->runtime);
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

wk_error *wk_server_stop(wk_server *server)
{
    server->phase = WK_STOPPED;
    wk_error_free(wk_server_drain(server)); /* without it, queue delays merely run their course */
    wk_catalog_clear(&server->catalog);
    uint64_t deadline_ns = wk_time_after(wk_now_ns(), server->exit_timeout_s, WK_SECOND);
    size_t left = wk_runtime_await_models(&server->runtime, deadline_ns);
    if (left == 0)
        return NULL;
    return wk_errorf(WK_INTERNAL,
                     "Exit timeout expired. Exiting immediately. After %u seconds, %zu model "
                     "versions still have requests or responses that were not deleted",
                     server->exit_timeout_s, left);
}

wk_error *wk_server_check_running(wk_server *server)
{
    bool has_stopped = atomic_load_explicit(&server->phase, memory_order_relaxed) == WK_STOPPED;
    return has_stopped ? wk_errorf(WK_UNAVAILABLE, "Server exiting") : NULL;
}

/* As in Triton, a model that never got as far as loading does not count. */
static void require_model(const wk_entry *entry, void *all_ready)
{
    *(bool *)all_ready &= entry->state == WK_STATE_READY || entry->state == WK_STATE_UNREADABLE;
}

wk_error *wk_server_is_ready(wk_server *server, bool *out)
{
    *out = server->phase == WK_SERVING;
    if (!*out || !server->runtime.options->strict_readiness)
        return NULL;
    wk_catalog_each(&server->catalog, require_model, out);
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
    return wk_catalog_acquire(&server->catalog, name, version, out);
}
