/* execute.c: the worker answers with a record for each request. One without a response leaves its
 * ticket open, for the model's response sender. */
#include "python/execute.h"

#include "base/clock.h"
#include "python/host/respond.h"

struct wk_py_member {
    TRITONBACKEND_Request *request;
    wk_py_ticket *ticket; /* with a grip */
    uint32_t flags;       /* of the worker's record */
    bool owes_answer;
    wk_py_answer answer;
};

typedef struct {
    wk_py_executor *executor;
    wk_py_worker *worker;
    wk_py_tickets *tickets;
    wk_py_member *members;
    size_t count; /* of those with a ticket */
    uint64_t rows;
    wk_py_times times;
} crossing;

void wk_py_executor_fini(wk_py_executor *executor)
{
    wk_buf_fini(&executor->scratch.names);
    wk_buf_fini(&executor->scratch.notes);
    free(executor->members);
}

static wk_error *embark(crossing *self, TRITONBACKEND_Request *request)
{
    wk_py_member *member = &self->members[self->count];
    TRITONSERVER_InferenceTrace *trace = NULL;
    uint64_t rows = 0;
    *member = (wk_py_member){.request = request};
    WK_TRY_HOST(TRITONBACKEND_RequestTrace(request, &trace));
    WK_TRY(wk_py_tickets_issue(self->tickets, request, trace, &member->ticket));
    self->count++;
    WK_TRY(wk_py_request_add(&self->worker->line, request, member->ticket->id, trace,
                             &self->executor->scratch, &rows));
    self->rows += self->executor->has_batch_dimension ? rows : 1;
    return NULL;
}

/* For requests that the worker has not seen. */
static void void_tickets(crossing *self)
{
    for (wk_py_member *member = self->members; member < self->members + self->count; member++) {
        wk_py_ticket_close(self->tickets, member->ticket);
        wk_py_ticket_let_go(self->tickets, member->ticket);
    }
}

static wk_error *read_answers(crossing *self, wk_str records)
{
    for (wk_py_member *member = self->members; member < self->members + self->count; member++) {
        wk_py_record record;
        wk_error *damage = wk_py_record_next(&records, &record);
        if (damage) {
            wk_error_free(damage);
            return wk_py_worker_silence(self->worker);
        }
        member->flags = record.flags;
        member->owes_answer = (record.flags & WK_PY_HAS_RESPONSE) &&
                              wk_py_ticket_close(self->tickets, member->ticket);
        if (member->owes_answer)
            member->answer = wk_py_answer_make(member->ticket->factory, &record);
    }
    return NULL;
}

static void release(TRITONBACKEND_Request *request)
{
    wk_host_log_failure(TRITONBACKEND_RequestRelease(request, TRITONSERVER_REQUEST_RELEASE_ALL),
                        "release a request");
}

/* The ticket closes first: the request's next run has another, and may send the final response. */
static void reschedule(crossing *self, wk_py_member *member)
{
    bool was_open = wk_py_ticket_close(self->tickets, member->ticket);
    wk_py_report(self->executor->instance, member->request, self->executor->may_reschedule,
                 &self->times);
    wk_error *err = was_open ? wk_from_host(TRITONBACKEND_RequestRelease(
                                   member->request, TRITONSERVER_REQUEST_RELEASE_RESCHEDULE))
                             : NULL;
    if (err) {
        WK_HOST_LOG(ERROR, "Failed to release request: %s", err->message);
        wk_py_respond_error(member->ticket->factory, err);
    }
    if (err || !was_open)
        release(member->request);
    wk_error_free(err);
    wk_py_ticket_let_go(self->tickets, member->ticket);
}

/* err is the whole batch's, or NULL. */
static void finish(crossing *self, wk_py_member *member, const wk_error *err)
{
    TRITONBACKEND_ModelInstance *instance = self->executor->instance;
    if (member->owes_answer) {
        wk_py_report(instance, member->request, !member->answer.err, &self->times);
        wk_py_answer_send(member->ticket->factory, member->answer, true);
    } else if (err) {
        wk_py_report(instance, member->request, false, &self->times);
        wk_py_ticket_fail(self->tickets, member->ticket, err);
    } else if (member->flags & WK_PY_RESCHEDULE) {
        reschedule(self, member);
        return;
    } else if (!self->executor->has_sequences) {
        /* Whether it fails is not known yet. A sequence could not go on without the release.
         * A stand-in's tickets may outlive this instance, but not their own. */
        wk_py_ticket_hold(self->tickets, member->ticket, member->request,
                          self->worker->desk.instance, &self->times);
        wk_py_ticket_let_go(self->tickets, member->ticket);
        return;
    } else {
        wk_py_report(instance, member->request,
                     !wk_py_ticket_has_failed(self->tickets, member->ticket), &self->times);
    }
    wk_py_ticket_let_go(self->tickets, member->ticket);
    release(member->request);
}

/* Takes err, which is from the worker. */
static void finish_all(crossing *self, const wk_py_message *answer, wk_error *err)
{
    wk_py_times *times = &self->times;
    times->compute_end_ns = wk_now_ns();
    if (!err)
        err = read_answers(self, answer->records);
    if (err) {
        err = wk_error_wrap(err, "Failed to process the request(s) for model '%s', message",
                            self->worker->name);
        WK_HOST_LOG(ERROR, "%s", err->message);
    }
    times->end_ns = wk_now_ns();
    if (!err)
        wk_host_log_failure(TRITONBACKEND_ModelInstanceReportBatchStatistics(
                                self->executor->instance, self->rows, times->start_ns,
                                times->compute_start_ns, times->compute_end_ns, times->end_ns),
                            "report a batch's statistics");
    for (size_t i = 0; i < self->count; i++)
        finish(self, &self->members[i], err);
    wk_error_free(err);
}

/* As wk_py_execute, unless it leaves *is_done false: the next worker should then be tried. */
static wk_error *cross(crossing *self, TRITONBACKEND_Request **requests, size_t count,
                       unsigned attempt, bool *is_done)
{
    wk_error *err = NULL;
    wk_py_line_clear(&self->worker->line);
    for (size_t i = 0; i < count && !err; i++)
        err = embark(self, requests[i]);
    if (err) {
        void_tickets(self);
        return err;
    }
    wk_py_message answer = {0};
    self->times.compute_start_ns = wk_now_ns();
    err = wk_py_worker_ask(self->worker, WK_PY_EXECUTE, &answer);
    *is_done = !err || !wk_py_should_ask_again(self->worker, &answer, attempt);
    if (*is_done) {
        finish_all(self, &answer, err);
    } else {
        void_tickets(self);
        wk_error_free(err);
    }
    return NULL;
}

wk_error *wk_py_execute(wk_py_executor *executor, TRITONBACKEND_Request **requests, size_t count)
{
    if (count > executor->capacity) {
        wk_py_member *members = reallocarray(executor->members, count, sizeof *members);
        if (!members)
            return wk_error_no_memory();
        executor->members = members;
        executor->capacity = count;
    }
    bool is_done = false;
    for (unsigned attempt = 1; !is_done; attempt++) {
        crossing self = {.executor = executor, .members = executor->members};
        WK_TRY(wk_py_supervisor_borrow(executor->supervisor, &self.worker));
        self.tickets = &self.worker->desk.tickets;
        self.times.start_ns = wk_now_ns();
        wk_error *err = cross(&self, requests, count, attempt, &is_done);
        wk_py_supervisor_give_back(executor->supervisor);
        WK_TRY(err);
    }
    return NULL;
}
