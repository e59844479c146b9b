/* tickets.h: the requests to which a worker still owes a final response.
 *
 * A ticket is open until someone closes it, and that one owes the final response. Whoever uses a
 * ticket has a grip on it. It retires when it is closed and nobody does, so an error that ends it
 * cannot overtake a response that another thread is sending. Thread: any. */
#pragma once

#include "kit/host.h"
#include "python/host/handles.h"

#include <pthread.h>

typedef struct {
    uint64_t start_ns;
    uint64_t compute_start_ns;
    uint64_t compute_end_ns;
    uint64_t end_ns;
} wk_py_times;

typedef struct wk_py_ticket {
    uint64_t id;
    TRITONBACKEND_ResponseFactory *factory;

    /* The rest is tickets.c's, under its lock. */
    TRITONSERVER_InferenceTrace *trace; /* alive while the ticket is open */
    unsigned grips;
    bool is_closed;
    bool has_failed;
    wk_error *verdict; /* to send when it retires */
    TRITONBACKEND_Request *held;
    TRITONBACKEND_ModelInstance *instance; /* until the held request is reported */
    wk_py_times times;
    struct wk_py_ticket *next_spare;
} wk_py_ticket;

typedef struct {
    pthread_mutex_t lock;
    wk_py_handles handles;
    wk_py_ticket *spares;
} wk_py_tickets;

void wk_py_tickets_init(wk_py_tickets *tickets);

/* Every ticket has retired. */
void wk_py_tickets_fini(wk_py_tickets *tickets);

/* An open ticket, with a grip. The trace may be NULL. */
WK_NODISCARD wk_error *wk_py_tickets_issue(wk_py_tickets *tickets, TRITONBACKEND_Request *request,
                                           TRITONSERVER_InferenceTrace *trace, wk_py_ticket **out);

/* With a grip. NULL unless it is open. */
wk_py_ticket *wk_py_tickets_find(wk_py_tickets *tickets, uint64_t id);

/* A child of the trace of an open ticket's request, or NULL. */
TRITONSERVER_InferenceTrace *wk_py_tickets_spawn_trace(wk_py_tickets *tickets, uint64_t id);

typedef struct {
    uint32_t count;   /* of those that have not retired */
    uint32_t awaited; /* those of them that are open, and have not been cancelled */
    uint64_t id_sum;  /* tells one set of them from another */
} wk_py_census;

wk_py_census wk_py_tickets_count(wk_py_tickets *tickets);

/* Fails every open ticket with a copy of err. */
void wk_py_tickets_fail_all(wk_py_tickets *tickets, const wk_error *err);

/* ---- With a grip ---- */

void wk_py_ticket_let_go(wk_py_tickets *tickets, wk_py_ticket *ticket);

/* Returns whether it was open. */
bool wk_py_ticket_close(wk_py_tickets *tickets, wk_py_ticket *ticket);

/* Makes the request count as failed. If the ticket is open and err is not NULL, also closes it,
 * with a copy of err for the final response. */
void wk_py_ticket_fail(wk_py_tickets *tickets, wk_py_ticket *ticket, const wk_error *err);
bool wk_py_ticket_has_failed(wk_py_tickets *tickets, const wk_py_ticket *ticket);

/* Takes the request, to report and release it when the ticket retires. */
void wk_py_ticket_hold(wk_py_tickets *tickets, wk_py_ticket *ticket, TRITONBACKEND_Request *request,
                       TRITONBACKEND_ModelInstance *instance, const wk_py_times *times);

/* Reports a held request early, so that a caller who has the final response finds it counted. */
void wk_py_ticket_report(wk_py_tickets *tickets, wk_py_ticket *ticket);

void wk_py_report(TRITONBACKEND_ModelInstance *instance, TRITONBACKEND_Request *request,
                  bool success, const wk_py_times *times);
