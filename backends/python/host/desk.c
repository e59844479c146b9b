/* desk.c: see desk.h. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "kit/model.h"
#include "python/host/desk.h"

static wk_error *log_message(wk_py_desk *desk, const wk_py_question *question)
{
    static const TRITONSERVER_LogLevel levels[] = {TRITONSERVER_LOG_INFO, TRITONSERVER_LOG_WARN,
                                                   TRITONSERVER_LOG_ERROR,
                                                   TRITONSERVER_LOG_VERBOSE};
    (void)desk;
    const json_t *notes = question->notes;
    size_t level = (size_t)wk_json_number(notes, "level") % WK_COUNT_OF(levels);
    return wk_from_host(TRITONSERVER_LogMessage(levels[level], wk_json_text(notes, "file"),
                                                (int)wk_json_number(notes, "line"),
                                                wk_json_text(notes, "message")));
}

static wk_py_service *const services[WK_PY_KIND_COUNT] = {
    [WK_PY_LOG] = log_message,
    [WK_PY_SEND] = wk_py_send,
    [WK_PY_ABANDON] = wk_py_abandon,
    [WK_PY_IS_CANCELLED] = wk_py_is_cancelled,
    [WK_PY_CALL] = wk_py_call_start,
    [WK_PY_CALL_NEXT] = wk_py_call_next,
    [WK_PY_CALL_CANCEL] = wk_py_call_cancel,
    [WK_PY_CALL_DROP] = wk_py_call_drop,
    [WK_PY_LOAD_MODEL] = wk_py_load_model,
    [WK_PY_UNLOAD_MODEL] = wk_py_unload_model,
    [WK_PY_IS_MODEL_READY] = wk_py_is_model_ready,
    [WK_PY_FAMILY_NEW] = wk_py_family_new,
    [WK_PY_FAMILY_DELETE] = wk_py_family_delete,
    [WK_PY_METRIC_NEW] = wk_py_metric_new,
    [WK_PY_METRIC_DELETE] = wk_py_metric_delete,
    [WK_PY_METRIC_USE] = wk_py_metric_use,
};

void wk_py_desk_init(wk_py_desk *desk, TRITONSERVER_Server *server, TRITONBACKEND_Model *model)
{
    *desk = (wk_py_desk){.server = server,
                         .model = model,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .guest_is_free = PTHREAD_COND_INITIALIZER};
    wk_py_tickets_init(&desk->tickets);
}

void wk_py_desk_close(wk_py_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    desk->is_closed = true;
    pthread_mutex_unlock(&desk->lock);
    wk_py_calls_close(desk);
}

void wk_py_desk_fini(wk_py_desk *desk)
{
    wk_py_metrics_delete_all(desk);
    wk_py_handles_fini(&desk->calls);
    wk_py_tickets_fini(&desk->tickets);
    pthread_cond_destroy(&desk->guest_is_free);
    pthread_mutex_destroy(&desk->lock);
}

void wk_py_desk_admit_guest(wk_py_desk *desk, TRITONBACKEND_ModelInstance *guest)
{
    pthread_mutex_lock(&desk->lock);
    desk->guest = guest;
    pthread_mutex_unlock(&desk->lock);
}

void wk_py_desk_dismiss_guest(wk_py_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    desk->guest = NULL;
    while (desk->guest_uses)
        pthread_cond_wait(&desk->guest_is_free, &desk->lock);
    pthread_mutex_unlock(&desk->lock);
}

bool wk_py_desk_use_guest(wk_py_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    TRITONBACKEND_ModelInstance *guest = WHELK_ThreadActsFor ? desk->guest : NULL;
    desk->guest_uses += guest != NULL;
    pthread_mutex_unlock(&desk->lock);
    if (guest)
        WHELK_ThreadActsFor(desk->model, guest);
    return guest;
}

void wk_py_desk_spare_guest(wk_py_desk *desk, bool was_used)
{
    if (!was_used)
        return;
    WHELK_ThreadActsFor(desk->model, desk->instance);
    pthread_mutex_lock(&desk->lock);
    desk->guest_uses--;
    pthread_cond_signal(&desk->guest_is_free);
    pthread_mutex_unlock(&desk->lock);
}

static wk_error *serve(wk_py_desk *desk, const wk_py_message *message, wk_py_question *question)
{
    wk_str rest = message->records;
    if (!services[message->kind])
        return wk_errorf(WK_INTERNAL, "message %d is not a worker's question", (int)message->kind);
    WK_TRY(wk_py_record_next(&rest, &question->record));
    if (message->kind != WK_PY_SEND) /* there, notes that cannot be read fail the response */
        WK_TRY(wk_py_record_notes(&question->record, &question->notes));
    bool is_control = message->kind == WK_PY_LOAD_MODEL || message->kind == WK_PY_UNLOAD_MODEL;
    bool uses_guest = is_control && wk_py_desk_use_guest(desk);
    wk_error *err = services[message->kind](desk, question);
    wk_py_desk_spare_guest(desk, uses_guest);
    WK_TRY(err);
    return wk_py_line_check(question->line);
}

wk_py_kind wk_py_desk_answer(wk_py_desk *desk, const wk_py_message *question, wk_py_line *line)
{
    wk_py_question asked = {.line = line};
    /* Sending runs the callbacks of others, whose calls are not this model's. */
    bool acts =
        WHELK_ThreadActsFor && question->kind != WK_PY_SEND && question->kind != WK_PY_ABANDON;
    if (acts)
        WHELK_ThreadActsFor(desk->model, desk->instance);
    wk_error *err = serve(desk, question, &asked);
    if (acts)
        WHELK_ThreadActsFor(NULL, NULL);
    json_decref(asked.notes);
    if (!err)
        return WK_PY_DONE;
    wk_py_line_clear(line);
    wk_py_record_add_error(line, &(wk_py_record){0}, err);
    wk_error_free(err);
    return WK_PY_FAILED;
}
