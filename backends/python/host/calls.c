/* calls.c: a worker's questions about its calls to other models. The desk has a reference to each
 * call for as long as the worker may ask for its responses. */
#include "kit/model.h"
#include "python/host/call.h"
#include "python/host/desk.h"

/* With a reference; or NULL. */
static wk_py_call *find(wk_py_desk *desk, uint64_t id)
{
    pthread_mutex_lock(&desk->lock);
    wk_py_call *call = wk_py_call_ref(wk_py_handles_find(&desk->calls, id));
    pthread_mutex_unlock(&desk->lock);
    return call;
}

static void drop(wk_py_desk *desk, uint64_t id)
{
    pthread_mutex_lock(&desk->lock);
    wk_py_call *call = wk_py_handles_remove(&desk->calls, id);
    pthread_mutex_unlock(&desk->lock);
    if (call)
        wk_py_call_forsake(call);
    wk_py_call_unref(call);
}

static wk_error *answer_with_next(wk_py_desk *desk, wk_py_call *call, uint64_t id, wk_py_line *line)
{
    bool is_over = true;
    wk_error *err = wk_py_call_await(call, id, line, &is_over);
    if (err || is_over)
        drop(desk, id);
    return err;
}

/* 0 if the desk cannot keep it. */
static uint64_t keep(wk_py_desk *desk, wk_py_call *call)
{
    pthread_mutex_lock(&desk->lock);
    uint64_t id = desk->is_closed ? 0 : wk_py_handles_add(&desk->calls, call);
    if (id)
        wk_py_call_ref(call);
    pthread_mutex_unlock(&desk->lock);
    return id;
}

static void give_up(wk_py_call *call)
{
    wk_py_call_forsake(call);
    wk_py_call_stop(call);
}

/* The record's id is the ticket whose trace the call continues, or 0. */
wk_error *wk_py_call_start(wk_py_desk *desk, const wk_py_question *question)
{
    wk_py_call *call = NULL;
    wk_error *err = wk_py_call_new(desk->server, &question->record, question->notes, &call);
    if (!err) {
        bool uses_guest = wk_py_desk_use_guest(desk);
        err =
            wk_py_call_submit(call, wk_py_tickets_spawn_trace(&desk->tickets, question->record.id));
        wk_py_desk_spare_guest(desk, uses_guest);
    }
    uint64_t id = err ? 0 : keep(desk, call);
    if (err) {
        err = wk_error_wrap(err, "Model %s - Error when running inference",
                            wk_json_text(question->notes, "model"));
    } else if (id) {
        err = answer_with_next(desk, call, id, question->line);
    } else {
        give_up(call);
        err = wk_error_no_memory();
    }
    wk_py_call_unref(call);
    return err;
}

wk_error *wk_py_call_next(wk_py_desk *desk, const wk_py_question *question)
{
    wk_py_call *call = find(desk, question->record.id);
    if (!call)
        return wk_errorf(WK_NOT_FOUND, "the call has ended");
    wk_error *err = answer_with_next(desk, call, question->record.id, question->line);
    wk_py_call_unref(call);
    return err;
}

wk_error *wk_py_call_cancel(wk_py_desk *desk, const wk_py_question *question)
{
    wk_py_call *call = find(desk, question->record.id);
    if (call)
        wk_py_call_stop(call);
    wk_py_call_unref(call);
    return NULL;
}

wk_error *wk_py_call_drop(wk_py_desk *desk, const wk_py_question *question)
{
    drop(desk, question->record.id);
    return NULL;
}

void wk_py_calls_close(wk_py_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    wk_py_handles calls = desk->calls;
    desk->calls = (wk_py_handles){0};
    pthread_mutex_unlock(&desk->lock);
    for (uint32_t i = 0; i < calls.count; i++) {
        wk_py_call *call = wk_py_handles_at(&calls, i);
        if (call)
            give_up(call);
        wk_py_call_unref(call);
    }
    wk_py_handles_fini(&calls);
}
