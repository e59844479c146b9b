/* control.c: see control.h. */
#include "repository/control.h"

#include "base/no_memory.h"
#include "repository/eviction.h"
#include "repository/gather.h"
#include "repository/members.h"
#include "repository/overrides.h"
#include "telemetry/log.h"

static bool is_explicit(const wk_server *server)
{
    return server->runtime.options->control_mode == TRITONSERVER_MODEL_CONTROL_EXPLICIT;
}

/* ---- Loading ---- */

static wk_error *unreadable(wk_code code, const char *name, const wk_error *cause)
{
    return wk_errorf(code, "failed to load '%s', failed to poll from model repository: %s", name,
                     cause->message);
}

/* What is wrong with a model is the caller's to mend, whatever the cause's code. */
static wk_error *describe_failure(wk_server *server, const wk_task *task)
{
    const wk_verdict *verdict = &task->verdict;
    const wk_location *of = &task->location;
    bool is_cut_off = verdict->cause->code == WK_UNAVAILABLE && !wk_server_may_load(server);
    if (verdict->fault == WK_FAULT_NONE || is_cut_off || wk_error_is_no_memory(verdict->cause))
        return wk_error_copy(verdict->cause);
    if (verdict->fault == WK_FAULT_UNREADABLE)
        return unreadable(WK_INVALID_ARG, of->name, verdict->cause);
    if (verdict->fault == WK_FAULT_NO_VERSION)
        return wk_errorf(WK_INVALID_ARG, "load failed for model '" WK_ID "': %s", WK_ID_ARG(of),
                         verdict->cause->message);
    return wk_errorf(WK_INVALID_ARG,
                     "load failed for model '" WK_ID "': version %lld is at UNAVAILABLE state: "
                     "%s: %s",
                     WK_ID_ARG(of), (long long)verdict->version, wk_code_name(verdict->cause->code),
                     verdict->cause->message);
}

static wk_error *check_load(const wk_agenda *agenda)
{
    const wk_task *failed = NULL;
    for (uint32_t i = 0; i < agenda->count && !failed; i++)
        if (agenda->tasks[i].order.is_requested && agenda->tasks[i].verdict.cause)
            failed = &agenda->tasks[i];
    wk_error *err = failed ? describe_failure(agenda->server, failed) : NULL;
    for (const wk_task *task = agenda->tasks; err && task < agenda->tasks + agenda->count; task++)
        if (task != failed && task->verdict.cause && task->verdict.fault != WK_FAULT_NONE)
            err = wk_error_append(err, "\nModel '" WK_ID "' failed with error: %s",
                                  WK_ID_ARG(&task->location), task->verdict.cause->message);
    return err;
}

typedef struct {
    wk_buf name_space;
    size_t count;
} namesakes;

static bool note_namesake(wk_record *record, void *context)
{
    namesakes *seen = context;
    if (record->is_wanted && seen->count++ == 0)
        wk_buf_add_text(&seen->name_space, record->name_space);
    return false;
}

/* Files replace the one model that has their name. If there is none, they are in no namespace. */
static wk_error *add_upload(wk_agenda *agenda, const char *name, wk_overrides *overrides,
                            wk_origin **out)
{
    namesakes seen = {0};
    wk_catalog_visit(&agenda->server->catalog, name, note_namesake, &seen);
    wk_error *err = wk_origin_of_upload(name, seen.count == 1 ? wk_buf_text(&seen.name_space) : "",
                                        overrides->config, overrides->folder, out);
    overrides->folder = NULL;
    if (!err && seen.name_space.failed)
        err = wk_error_no_memory();
    wk_buf_fini(&seen.name_space);
    WK_TRY(err);
    return wk_gather_location(agenda, &(*out)->location,
                              (wk_order){.origin = *out, .is_requested = true});
}

static wk_error *load(wk_server *server, const char *name,
                      const TRITONSERVER_Parameter *const *parameters, uint64_t parameter_count,
                      bool is_requested, const wk_demand_turn *turn)
{
    WK_TRY(wk_server_check_loading(server));
    wk_agenda agenda = {.server = server};
    wk_overrides overrides;
    wk_origin *upload = NULL;
    wk_error *err = wk_overrides_read(parameters, parameter_count, &overrides);
    if (!err && overrides.folder)
        err = add_upload(&agenda, name, &overrides, &upload);
    else if (!err)
        err = wk_gather_named(&agenda, name,
                              (wk_order){.config = overrides.config, .is_requested = is_requested});
    if (!err)
        err = wk_gather_members(&agenda, false);
    wk_error *no_room =
        !err && turn->keeps_limit ? wk_eviction_make_room(&agenda, turn->asked_ns) : NULL;
    if (!err && !no_room)
        err = wk_agenda_run(&agenda);
    if (err) {
        wk_error *cause = err;
        err = unreadable(cause->code == WK_NOT_FOUND ? WK_INVALID_ARG : cause->code, name, cause);
        wk_error_free(cause);
        WK_LOG_ERROR("%s", err->message);
    } else {
        err = no_room ? no_room : check_load(&agenda);
    }
    wk_agenda_fini(&agenda);
    wk_origin_unref(upload);
    wk_overrides_fini(&overrides);
    return err;
}

static wk_error *check_mode(const wk_server *server)
{
    if (is_explicit(server))
        return NULL;
    return wk_errorf(WK_UNAVAILABLE,
                     "explicit model load / unload is not allowed if polling is enabled, nor in "
                     "the mode 'none': start the server with --model-control-mode=explicit");
}

wk_error *wk_control_load(wk_server *server, const char *name,
                          const TRITONSERVER_Parameter *const *parameters, uint64_t parameter_count)
{
    WK_TRY(check_mode(server));
    WK_TRY(wk_check_model_name(name));
    wk_demand_turn turn;
    wk_demand_begin_load(server, &turn);
    wk_error *err = load(server, name, parameters, parameter_count, true, &turn);
    wk_demand_end_load(server, &turn);
    return err;
}

wk_error *wk_control_load_unpinned(wk_server *server, const char *name, const wk_demand_turn *turn)
{
    return load(server, name, NULL, 0, false, turn);
}

/* ---- Unloading ---- */

static bool is_requested(wk_record *record, void *context)
{
    (void)context;
    return record->is_requested;
}

static bool is_wanted(wk_record *record, void *context)
{
    (void)context;
    return record->is_wanted;
}

/* Under the lease. *origin is that of the model which went, if one did and it had one. Returns
 * whether another namespace has more to unload. */
static bool unload_one(wk_server *server, const char *name, bool is_member, wk_origin **origin)
{
    wk_catalog *catalog = &server->catalog;
    bool stays = is_member && (wk_catalog_visit(catalog, name, is_requested, NULL) ||
                               wk_members_include(catalog, name));
    wk_record *record = stays ? NULL : wk_catalog_hold_wanted(catalog, name, NULL);
    if (!record)
        return false;
    *origin = wk_origin_ref(record->origin);
    wk_unload(server, record);
    wk_catalog_let_go(catalog, record);
    return wk_catalog_visit(catalog, name, is_wanted, NULL);
}

static wk_error *unload(wk_server *server, const char *name, bool with_members, bool is_member)
{
    size_t claim_count = wk_acting_model(server) ? 0 : 1;
    wk_error *err = NULL;
    for (bool has_more = true; has_more && !err;) {
        wk_claim claim = {.name = name, .owner = &claim};
        wk_lease lease;
        wk_origin *origin = NULL;
        wk_claims_take(&server->claims, &claim, claim_count);
        err = wk_server_lease(server, name, &lease);
        if (!err) {
            has_more = unload_one(server, name, is_member, &origin);
            wk_server_end_lease(server, &lease);
        }
        wk_claims_release(&server->claims, &claim, claim_count);

        const Inference__ModelEnsembling *ensemble =
            origin && with_members ? wk_ensemble_of(origin->config) : NULL;
        for (size_t i = 0; ensemble && i < ensemble->n_step && !err; i++)
            err = unload(server, ensemble->step[i]->model_name, true, true);
        wk_origin_unref(origin);
    }
    return err;
}

wk_error *wk_control_unload(wk_server *server, const char *name, bool with_members)
{
    WK_TRY(check_mode(server));
    wk_claims_enter(&server->claims);
    wk_error *err = wk_server_check_running(server);
    if (!err) {
        err = unload(server, name, with_members, false);
        wk_review_ensembles(server);
    } else if (wk_acting_model(server)) { /* it tidies up after itself, and the stop does that */
        wk_error_free(err);
        err = NULL;
    }
    wk_claims_leave(&server->claims);
    return err;
}

wk_error *wk_control_check_registering(const wk_server *server, const char *what)
{
    if (is_explicit(server))
        return NULL;
    return wk_errorf(WK_UNSUPPORTED,
                     "repository %s is not allowed if model control mode is not EXPLICIT", what);
}
