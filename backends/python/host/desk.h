/* desk.h: answers one worker's questions, and keeps what the server holds for it: its tickets, its
 * calls to other models and its metrics. Thread: any. */
#pragma once

#include "python/host/record.h"
#include "python/host/tickets.h"

typedef struct {
    TRITONSERVER_Server *server;
    TRITONBACKEND_Model *model;
    _Atomic(TRITONBACKEND_ModelInstance *) instance; /* NULL until the worker initializes */
    wk_py_tickets tickets;

    pthread_mutex_t lock;
    pthread_cond_t guest_is_free;
    TRITONBACKEND_ModelInstance *guest; /* lock; may be NULL */
    unsigned guest_uses;                /* lock */
    bool is_closed;                     /* lock */
    wk_py_handles calls;                /* lock */
    wk_py_handles families;             /* lock */
    wk_py_handles metrics;              /* lock */
} wk_py_desk;

void wk_py_desk_init(wk_py_desk *desk, TRITONSERVER_Server *server, TRITONBACKEND_Model *model);

/* The worker has ended. Cancels its calls, and wakes whoever waits for one. */
void wk_py_desk_close(wk_py_desk *desk);

/* After wk_py_desk_close, once no question is being answered. */
void wk_py_desk_fini(wk_py_desk *desk);

/* Around a batch that the worker runs for another instance than its own. That one holds the rate
 * limiter's resources, so the worker's calls count as its calls meanwhile. The second waits until
 * none of them uses the instance. */
void wk_py_desk_admit_guest(wk_py_desk *desk, TRITONBACKEND_ModelInstance *guest);
void wk_py_desk_dismiss_guest(wk_py_desk *desk);

/* Writes the answer to the line, and returns its kind. It may wait for long. */
wk_py_kind wk_py_desk_answer(wk_py_desk *desk, const wk_py_message *question, wk_py_line *line);

/* ---- For the files that answer ---- */

typedef struct {
    wk_py_record record; /* borrowed until the line is written to */
    json_t *notes;       /* may be NULL */
    wk_py_line *line;    /* for the answer, which may stay empty */
} wk_py_question;

typedef wk_error *wk_py_service(wk_py_desk *desk, const wk_py_question *question);

/* Around a submission, a load or an unload. The second takes the result of the first. */
bool wk_py_desk_use_guest(wk_py_desk *desk);
void wk_py_desk_spare_guest(wk_py_desk *desk, bool was_used);

static inline void wk_py_answer_yes_or_no(const wk_py_question *question, bool yes)
{
    wk_py_record_add(question->line, &(wk_py_record){.flags = yes ? WK_PY_YES : 0});
}

/* senders.c */
wk_py_service wk_py_send, wk_py_abandon, wk_py_is_cancelled;

/* calls.c */
wk_py_service wk_py_call_start, wk_py_call_next, wk_py_call_cancel, wk_py_call_drop;
void wk_py_calls_close(wk_py_desk *desk);

/* control.c */
wk_py_service wk_py_load_model, wk_py_unload_model, wk_py_is_model_ready;

/* metrics.c */
wk_py_service wk_py_family_new, wk_py_family_delete;
wk_py_service wk_py_metric_new, wk_py_metric_delete, wk_py_metric_use;
void wk_py_metrics_delete_all(wk_py_desk *desk);
