/* senders.c: what a worker's response senders ask. A record's id is a ticket's. */
#include "python/host/desk.h"
#include "python/host/respond.h"

static wk_error *closed(void)
{
    return wk_errorf(WK_INTERNAL, "Unable to send response. Response sender has been closed.");
}

wk_error *wk_py_send(wk_py_desk *desk, const wk_py_question *question)
{
    wk_py_tickets *tickets = &desk->tickets;
    wk_py_ticket *ticket = wk_py_tickets_find(tickets, question->record.id);
    if (!ticket)
        return closed();
    bool is_final = question->record.flags & WK_PY_IS_FINAL;
    bool may_send = !is_final || wk_py_ticket_close(tickets, ticket);
    if (may_send) {
        wk_py_answer answer = wk_py_answer_make(ticket->factory, &question->record);
        if (answer.err)
            wk_py_ticket_fail(tickets, ticket, NULL);
        if (is_final)
            wk_py_ticket_report(tickets, ticket);
        wk_py_answer_send(ticket->factory, answer, is_final);
    }
    wk_py_ticket_let_go(tickets, ticket);
    return may_send ? NULL : closed();
}

/* The notes have the error with which the request ends. */
wk_error *wk_py_abandon(wk_py_desk *desk, const wk_py_question *question)
{
    wk_py_ticket *ticket = wk_py_tickets_find(&desk->tickets, question->record.id);
    if (!ticket)
        return NULL;
    wk_error *err = wk_py_notes_error(question->notes);
    wk_py_ticket_fail(&desk->tickets, ticket, err);
    wk_error_free(err);
    wk_py_ticket_let_go(&desk->tickets, ticket);
    return NULL;
}

wk_error *wk_py_is_cancelled(wk_py_desk *desk, const wk_py_question *question)
{
    bool is_cancelled = false;
    wk_error *err = NULL;
    wk_py_ticket *ticket = wk_py_tickets_find(&desk->tickets, question->record.id);
    if (ticket) {
        err =
            wk_from_host(TRITONBACKEND_ResponseFactoryIsCancelled(ticket->factory, &is_cancelled));
        wk_py_ticket_let_go(&desk->tickets, ticket);
    }
    wk_py_answer_yes_or_no(question, is_cancelled);
    return err;
}
