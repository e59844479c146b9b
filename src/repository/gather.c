/* gather.c: see gather.h. */
#include "repository/gather.h"

#include "telemetry/log.h"

wk_error *wk_gather_location(wk_agenda *agenda, const wk_location *location, wk_order order)
{
    wk_task task = {.kind = WK_TASK_LOAD, .location = *location, .order = order};
    return wk_location_keep(&task.location, &agenda->arena) ? wk_agenda_add(agenda, task)
                                                            : wk_error_no_memory();
}

wk_error *wk_gather_named(wk_agenda *agenda, const char *name, wk_order order)
{
    wk_server *server = agenda->server;
    wk_locations found = {0};
    wk_error *scan_err =
        wk_scan_for_load(&server->repositories, server->runtime.options, name, &found);
    wk_error *err = NULL;
    for (uint32_t i = 0; i < found.count && !err; i++)
        err = wk_gather_location(agenda, &found.items[i], order);
    if (found.count == 0 && scan_err && scan_err->code == WK_UNAVAILABLE) {
        err = wk_error_copy(scan_err);
    } else if (found.count == 0) {
        err = wk_errorf(WK_NOT_FOUND, "model not found in any model repository");
        if (found.warnings.len)
            err = wk_error_append(err, "; %s", wk_buf_text(&found.warnings));
        if (scan_err)
            err = wk_error_append(err, "; %s", scan_err->message);
    }
    WK_LOG_FAILURE(scan_err, "failed to poll");
    wk_locations_fini(&found);
    return err;
}

/* One that is in no repository may have been uploaded. If not, the ensemble's load says so. */
static wk_error *add_member(wk_agenda *agenda, const char *name, bool is_at_start)
{
    wk_error *err = wk_gather_named(agenda, name, (wk_order){.is_at_start = is_at_start});
    if (!err || err->code != WK_NOT_FOUND)
        return err;
    wk_error_free(err);
    return wk_agenda_add(
        agenda, (wk_task){.kind = WK_TASK_KEEP, .location = {.name = name, .name_space = ""}});
}

static wk_error *add_steps(wk_agenda *agenda, const Inference__ModelEnsembling *ensemble,
                           bool is_at_start)
{
    for (size_t i = 0; ensemble && i < ensemble->n_step; i++)
        if (!wk_agenda_has(agenda, ensemble->step[i]->model_name))
            WK_TRY(add_member(agenda, ensemble->step[i]->model_name, is_at_start));
    return NULL;
}

/* Whether a load finds nothing changed, so that the config that is served stays in force. */
static bool stays_as_served(const wk_task *task)
{
    return task->kind == WK_TASK_LOAD && task->served && task->is_current && !task->order.config &&
           !task->order.origin &&
           task->served->stamp.whole == wk_stamp_model(&task->location).whole;
}

wk_error *wk_gather_members(wk_agenda *agenda, bool is_at_start)
{
    for (uint32_t i = 0; i < agenda->count; i++) {
        wk_task *task = &agenda->tasks[i];
        if (stays_as_served(task)) {
            wk_config_free(task->preview);
            WK_TRY(wk_config_copy(task->served->config, &task->preview));
        }
        WK_TRY(add_steps(agenda, wk_task_ensemble(task), is_at_start));
    }
    return NULL;
}
