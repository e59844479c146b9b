/* start.c: the loads with which a server begins. */
#include "repository/control.h"

#include "repository/describe.h"
#include "repository/gather.h"
#include "telemetry/log.h"

#define MAX_FAILURES_NAMED 5

typedef struct {
    size_t count;
    wk_buf text;
} failures;

/* One line, since it is the last that a server which cannot start prints. */
static void note_failure(failures *seen, const wk_location *of, const wk_verdict *verdict)
{
    if (!verdict->cause || ++seen->count > MAX_FAILURES_NAMED)
        return;
    wk_buf_addf(&seen->text, "%s'" WK_ID "'", seen->count > 1 ? "; " : "", WK_ID_ARG(of));
    if (verdict->fault == WK_FAULT_VERSION)
        wk_buf_addf(&seen->text, " version %lld", (long long)verdict->version);
    wk_str message = wk_str_of(verdict->cause->message);
    wk_buf_add_text(&seen->text, ": ");
    wk_buf_add_str(&seen->text, wk_str_trim(wk_str_cut(&message, '\n')));
}

/* Ensembles come last, as their failures mostly follow from the others. */
static wk_error *check_start(const wk_agenda *agenda, failures *seen)
{
    for (int wants_ensembles = 0; wants_ensembles < 2; wants_ensembles++)
        for (uint32_t i = 0; i < agenda->count; i++)
            if ((wk_task_ensemble(&agenda->tasks[i]) != NULL) == wants_ensembles)
                note_failure(seen, &agenda->tasks[i].location, &agenda->tasks[i].verdict);
    if (seen->count > MAX_FAILURES_NAMED)
        wk_buf_addf(&seen->text, "; and %zu more", seen->count - MAX_FAILURES_NAMED);
    if (seen->text.failed)
        return wk_error_no_memory();
    if (seen->count)
        return wk_errorf(WK_INTERNAL, "failed to load all models: %s", wk_buf_text(&seen->text));
    return NULL;
}

static wk_error *check_wildcard(const wk_options *options, bool *loads_all)
{
    size_t others = 0;
    for (const wk_setting *at = NULL;
         (at = wk_options_next(options, WK_SETTING_STARTUP_MODEL, at));)
        if (strcmp(at->value, "*") == 0)
            *loads_all = true;
        else
            others++;
    if (*loads_all && others)
        return wk_errorf(WK_INVALID_ARG, "Wildcard model name '*' must be the ONLY startup model "
                                         "if specified at all.");
    return NULL;
}

static wk_error *add_startup_models(wk_agenda *agenda, wk_order order, failures *seen)
{
    const wk_options *options = agenda->server->runtime.options;
    for (const wk_setting *at = NULL;
         (at = wk_options_next(options, WK_SETTING_STARTUP_MODEL, at));) {
        wk_error *err =
            wk_agenda_has(agenda, at->value) ? NULL : wk_gather_named(agenda, at->value, order);
        if (err && err->code != WK_NOT_FOUND)
            return err;
        if (err)
            WK_LOG_ERROR("failed to poll model '%s': %s", at->value, err->message);
        note_failure(seen, &(wk_location){.name = at->value, .name_space = ""},
                     &(wk_verdict){.cause = err});
        wk_error_free(err);
    }
    return wk_gather_members(agenda, true);
}

static bool may_load(void *server)
{
    return wk_server_may_load(server);
}

static wk_error *gather_start(wk_agenda *agenda, wk_locations *all, failures *seen)
{
    wk_server *server = agenda->server;
    const wk_options *options = server->runtime.options;
    bool loads_all = options->control_mode != TRITONSERVER_MODEL_CONTROL_EXPLICIT;
    if (!loads_all)
        WK_TRY(check_wildcard(options, &loads_all));
    else if (wk_options_next(options, WK_SETTING_STARTUP_MODEL, NULL))
        WK_LOG_WARNING("naming models to load has no effect: that is for the explicit mode");
    server->repositories.patience = (wk_patience){may_load, server};
    WK_TRY(wk_repositories_add_options(&server->repositories, options));
    wk_error *err = wk_scan_for_load(&server->repositories, options, NULL, all);
    wk_poller_warn(&server->poller, all);
    if (err && !wk_server_may_load(server)) { /* a listing was given up, as the start is */
        wk_error_free(err);
        return NULL;
    }
    if (err && err->code == WK_NOT_FOUND) /* Triton's code, which its Python API makes a class of */
        err->code = WK_INTERNAL;
    WK_TRY(err);

    wk_order order = {.is_requested = true, .is_at_start = true};
    if (!loads_all)
        return add_startup_models(agenda, order, seen);
    if (all->count == 0)
        WK_LOG_WARNING("no model was found: a repository holds NAME/1/model.onnx for each model");
    for (uint32_t i = 0; i < all->count; i++)
        WK_TRY(wk_gather_location(agenda, &all->items[i], order));
    return NULL;
}

wk_error *wk_control_start(wk_server *server)
{
    wk_agenda agenda = {.server = server};
    wk_locations all = {0};
    failures seen = {0};
    wk_error *err = gather_start(&agenda, &all, &seen);
    if (!err)
        err = wk_agenda_run(&agenda);
    if (!err)
        wk_log_model_table(&server->catalog);
    if (!err && server->runtime.options->exit_on_error && wk_server_may_load(server))
        err = check_start(&agenda, &seen);
    wk_buf_fini(&seen.text);
    wk_locations_fini(&all);
    wk_agenda_fini(&agenda);
    return err;
}
