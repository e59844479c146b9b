/* tickets.c: see tickets.h. */
#include "python/host/tickets.h"

#include "python/host/respond.h"

void wk_py_tickets_init(wk_py_tickets *tickets)
{
    *tickets = (wk_py_tickets){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void wk_py_tickets_fini(wk_py_tickets *tickets)
{
    while (tickets->spares) {
        wk_py_ticket *spare = tickets->spares;
        tickets->spares = spare->next_spare;
        free(spare);
    }
    wk_py_handles_fini(&tickets->handles);
    pthread_mutex_destroy(&tickets->lock);
}

wk_error *wk_py_tickets_issue(wk_py_tickets *tickets, TRITONBACKEND_Request *request,
                              TRITONSERVER_InferenceTrace *trace, wk_py_ticket **out)
{
    TRITONBACKEND_ResponseFactory *factory = NULL;
    *out = NULL;
    WK_TRY_HOST(TRITONBACKEND_ResponseFactoryNew(&factory, request));
    pthread_mutex_lock(&tickets->lock);
    wk_py_ticket *ticket = tickets->spares ? tickets->spares : wk_zalloc(sizeof *ticket);
    uint64_t id = ticket ? wk_py_handles_add(&tickets->handles, ticket) : 0;
    tickets->spares = ticket ? ticket->next_spare : NULL;
    if (id)
        *ticket = (wk_py_ticket){.id = id, .factory = factory, .trace = trace, .grips = 1};
    pthread_mutex_unlock(&tickets->lock);
    if (id) {
        *out = ticket;
        return NULL;
    }
    free(ticket);
    wk_host_log_failure(TRITONBACKEND_ResponseFactoryDelete(factory), "delete a response factory");
    return wk_error_no_memory();
}

/* Under the lock. Accepts NULL. */
static wk_py_ticket *grip_if_open(wk_py_ticket *ticket)
{
    if (!ticket || ticket->is_closed)
        return NULL;
    ticket->grips++;
    return ticket;
}

wk_py_ticket *wk_py_tickets_find(wk_py_tickets *tickets, uint64_t id)
{
    pthread_mutex_lock(&tickets->lock);
    wk_py_ticket *ticket = grip_if_open(wk_py_handles_find(&tickets->handles, id));
    pthread_mutex_unlock(&tickets->lock);
    return ticket;
}

TRITONSERVER_InferenceTrace *wk_py_tickets_spawn_trace(wk_py_tickets *tickets, uint64_t id)
{
    TRITONSERVER_InferenceTrace *child = NULL;
    TRITONSERVER_Error *error = NULL;
    pthread_mutex_lock(&tickets->lock);
    const wk_py_ticket *ticket = wk_py_handles_find(&tickets->handles, id);
    if (ticket && !ticket->is_closed && ticket->trace)
        error = TRITONSERVER_InferenceTraceSpawnChildTrace(ticket->trace, &child);
    pthread_mutex_unlock(&tickets->lock);
    wk_host_log_failure(error, "continue a trace");
    return child;
}

wk_py_census wk_py_tickets_count(wk_py_tickets *tickets)
{
    wk_py_census census = {0};
    pthread_mutex_lock(&tickets->lock);
    for (uint32_t i = 0; i < tickets->handles.count; i++) {
        const wk_py_ticket *ticket = wk_py_handles_at(&tickets->handles, i);
        bool is_cancelled = false;
        if (!ticket)
            continue;
        wk_error_free(
            wk_from_host(TRITONBACKEND_ResponseFactoryIsCancelled(ticket->factory, &is_cancelled)));
        census.count++;
        census.awaited += !ticket->is_closed && !is_cancelled;
        census.id_sum += ticket->id;
    }
    pthread_mutex_unlock(&tickets->lock);
    return census;
}

void wk_py_tickets_fail_all(wk_py_tickets *tickets, const wk_error *err)
{
    bool has_more = true;
    for (uint32_t i = 0; has_more; i++) {
        pthread_mutex_lock(&tickets->lock);
        has_more = i < tickets->handles.count;
        wk_py_ticket *ticket =
            has_more ? grip_if_open(wk_py_handles_at(&tickets->handles, i)) : NULL;
        pthread_mutex_unlock(&tickets->lock);
        if (ticket) {
            wk_py_ticket_fail(tickets, ticket, err);
            wk_py_ticket_let_go(tickets, ticket);
        }
    }
}

static void retire(const wk_py_ticket *ticket)
{
    if (ticket->instance)
        wk_py_report(ticket->instance, ticket->held, !ticket->has_failed, &ticket->times);
    if (ticket->verdict)
        wk_py_respond_error(ticket->factory, ticket->verdict);
    wk_error_free(ticket->verdict);
    if (ticket->held)
        wk_host_log_failure(
            TRITONBACKEND_RequestRelease(ticket->held, TRITONSERVER_REQUEST_RELEASE_ALL),
            "release a request");
    wk_host_log_failure(TRITONBACKEND_ResponseFactoryDelete(ticket->factory),
                        "delete a response factory");
}

void wk_py_ticket_let_go(wk_py_tickets *tickets, wk_py_ticket *ticket)
{
    pthread_mutex_lock(&tickets->lock);
    bool retires = --ticket->grips == 0 && ticket->is_closed;
    wk_py_ticket last = *ticket;
    if (retires) {
        wk_py_handles_remove(&tickets->handles, ticket->id);
        ticket->next_spare = tickets->spares;
        tickets->spares = ticket;
    }
    pthread_mutex_unlock(&tickets->lock);
    if (retires)
        retire(&last);
}

bool wk_py_ticket_close(wk_py_tickets *tickets, wk_py_ticket *ticket)
{
    pthread_mutex_lock(&tickets->lock);
    bool was_open = !ticket->is_closed;
    ticket->is_closed = true;
    pthread_mutex_unlock(&tickets->lock);
    return was_open;
}

void wk_py_ticket_fail(wk_py_tickets *tickets, wk_py_ticket *ticket, const wk_error *err)
{
    pthread_mutex_lock(&tickets->lock);
    ticket->has_failed = true;
    if (err && !ticket->is_closed) {
        ticket->is_closed = true;
        ticket->verdict = wk_error_copy(err);
    }
    pthread_mutex_unlock(&tickets->lock);
}

bool wk_py_ticket_has_failed(wk_py_tickets *tickets, const wk_py_ticket *ticket)
{
    pthread_mutex_lock(&tickets->lock);
    bool has_failed = ticket->has_failed;
    pthread_mutex_unlock(&tickets->lock);
    return has_failed;
}

void wk_py_ticket_hold(wk_py_tickets *tickets, wk_py_ticket *ticket, TRITONBACKEND_Request *request,
                       TRITONBACKEND_ModelInstance *instance, const wk_py_times *times)
{
    pthread_mutex_lock(&tickets->lock);
    ticket->held = request;
    ticket->instance = instance;
    ticket->times = *times;
    pthread_mutex_unlock(&tickets->lock);
}

void wk_py_ticket_report(wk_py_tickets *tickets, wk_py_ticket *ticket)
{
    pthread_mutex_lock(&tickets->lock);
    wk_py_ticket now = *ticket;
    ticket->instance = NULL;
    pthread_mutex_unlock(&tickets->lock);
    if (now.instance)
        wk_py_report(now.instance, now.held, !now.has_failed, &now.times);
}

void wk_py_report(TRITONBACKEND_ModelInstance *instance, TRITONBACKEND_Request *request,
                  bool success, const wk_py_times *times)
{
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceReportStatistics(
        instance, request, success, times->start_ns, times->compute_start_ns, times->compute_end_ns,
        times->end_ns);
    wk_host_log_failure(error, "report a request's statistics");
}
