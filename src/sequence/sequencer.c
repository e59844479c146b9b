/* sequencer.c: a roster as a dispatcher's source, and one alarm for what cannot wait for an
 * instance: the end of a queue delay, timeouts, and answering requests that will not run. */
#include "sequence/sequencer.h"

#include "base/clock.h"
#include "sequence/internal.h"
#include "sequence/relay.h"
#include "sequence/stand_in.h"
#include "sequence/unused.h"
#include "telemetry/log.h"

#include <inttypes.h>

static wk_sequencer *from_scheduler(wk_scheduler *scheduler)
{
    return WK_CONTAINER_OF(scheduler, wk_sequencer, scheduler);
}

static wk_sequencer *from_source(wk_batch_source *source)
{
    return WK_CONTAINER_OF(source, wk_sequencer, source);
}

static wk_lane *lane_of(const wk_sequencer *self, const wk_instance *instance)
{
    return &self->roster.lanes[instance->index];
}

static bool has_kin(const wk_sequencer *self)
{
    return atomic_load_explicit(&self->has_kin, memory_order_relaxed);
}

static void wake_by(wk_sequencer *self, uint64_t due_ns)
{
    if (due_ns < self->alarm_due_ns && !self->is_closing) {
        self->alarm_due_ns = due_ns;
        wk_alarm_arm(self->model->runtime->alarms, &self->alarm, due_ns);
    }
}

/* Under the lock, after any change to the roster. */
static void tend(wk_sequencer *self)
{
    wake_by(self, wk_roster_next_deadline(&self->roster));
    bool needs_model = self->standing == WK_SEQUENCER_REPLACED && self->roster.open.count > 0;
    if (needs_model && !self->holds_model)
        wk_model_ref(self->model);
    else if (!needs_model && self->holds_model)
        wk_model_unref(self->model);
    self->holds_model = needs_model;
}

void wk_sequencer_commit(wk_sequencer *sequencer)
{
    wk_dispatcher_assign(sequencer->dispatcher, wk_now_ns());
    tend(sequencer);
    wk_dispatcher_unlock(sequencer->dispatcher);
}

static bool has_work(wk_batch_source *source, const wk_instance *instance)
{
    return lane_of(from_source(source), instance)->ready_count > 0;
}

static void take(wk_batch_source *source, wk_instance *instance, uint64_t now_ns, wk_batch *batch)
{
    wk_sequencer *self = from_source(source);
    wk_roster *roster = &self->roster;
    wk_lane *lane = lane_of(self, instance);
    if (lane->ready_count == 0 || roster->seated_waiting < self->awaited_seated ||
        roster->backlog_waiting < self->awaited_backlog)
        return;
    self->awaited_seated = self->awaited_backlog = 0;
    wake_by(self, wk_forming_take(&self->forming, roster, lane, now_ns, batch));
    tend(self);
}

static void finish(wk_batch_source *source, wk_instance *instance, uint64_t now_ns)
{
    wk_sequencer *self = from_source(source);
    wk_roster_finish(&self->roster, lane_of(self, instance), now_ns);
    tend(self);
}

static wk_error *prepare_warm_up(wk_batch_source *source, wk_request *request)
{
    const wk_roster *roster = &from_source(source)->roster;
    return wk_warm_up_complete(&roster->controls, &roster->forms, request);
}

static wk_error *on_release(wk_request *request, uint32_t flags)
{
    wk_sequencer *self = from_scheduler(request->model->scheduler);
    bool runs_again = flags & TRITONSERVER_REQUEST_RELEASE_RESCHEDULE;
    if (runs_again && !self->roster.is_iterative)
        return wk_errorf(WK_INVALID_ARG,
                         "Request is released with TRITONSERVER_REQUEST_RELEASE_RESCHEDULE, while "
                         "the model is not configured to handle such a flag. Set "
                         "iterative_sequence in the sequence_batching of model '%s'",
                         self->model->info.name);
    wk_dispatcher_lock(self->dispatcher);
    uint64_t now_ns = wk_now_ns();
    /* Whatever this frees is on the request's own lane, which looks for itself when it finishes. */
    bool is_unattended = !wk_roster_lane(request)->is_executing;
    bool goes_back = false;
    if (runs_again) {
        wk_stats_count_pending(&self->model->stats, 1);
        wk_roster_reschedule(&self->roster, request, now_ns);
    } else {
        goes_back = wk_roster_release(&self->roster, request, now_ns);
    }
    if (is_unattended)
        wk_dispatcher_assign(self->dispatcher, now_ns);
    tend(self);
    wk_dispatcher_unlock(self->dispatcher);
    if (goes_back)
        wk_request_hand_back(request);
    return NULL;
}

static wk_error *explain_drop(const wk_request *request, wk_drop_reason reason)
{
    switch (reason) {
    case WK_DROP_CANCELLED:
        return wk_errorf(WK_CANCELLED, "Cancelled");
    case WK_DROP_ORPHANED:
        return wk_errorf(WK_CANCELLED, "Cancelled: another request of its sequence was cancelled, "
                                       "which ends the sequence");
    case WK_DROP_TIMED_OUT:
        return wk_errorf(WK_UNAVAILABLE,
                         "timeout of the corresponding sequence has been expired: other sequences "
                         "held every slot of model '%s'",
                         request->model->info.name);
    default:
        return wk_error_no_memory();
    }
}

static void answer_dropped(wk_request *request, wk_drop_reason reason)
{
    static const wk_failure failures[] = {[WK_DROP_CANCELLED] = WK_FAILURE_CANCELED,
                                          [WK_DROP_ORPHANED] = WK_FAILURE_CANCELED,
                                          [WK_DROP_TIMED_OUT] = WK_FAILURE_REJECTED,
                                          [WK_DROP_NO_MEMORY] = WK_FAILURE_OTHER};
    wk_error *err = explain_drop(request, reason);
    wk_stats_count_pending(&request->model->stats, -1);
    wk_request_fail(request, err, failures[reason]);
    wk_error_free(err);
}

static void on_alarm(wk_alarm *alarm)
{
    wk_sequencer *self = WK_CONTAINER_OF(alarm, wk_sequencer, alarm);
    wk_list dropped[WK_DROP_REASON_COUNT];
    wk_list finished;
    wk_list_init(&finished);

    wk_dispatcher_lock(self->dispatcher);
    self->alarm_due_ns = WK_NEVER;
    wk_roster_expire(&self->roster, wk_now_ns());
    for (size_t i = 0; i < WK_DROP_REASON_COUNT; i++) {
        wk_list_init(&dropped[i]);
        wk_list_splice(&dropped[i], &self->roster.dropped[i]);
    }
    wk_list_splice(&finished, &self->roster.finished);
    wk_sequencer_commit(self);

    for (wk_list *link; (link = wk_list_pop(&finished));)
        wk_request_hand_back(WK_CONTAINER_OF(link, wk_request, queued.link));
    for (wk_drop_reason reason = 0; reason < WK_DROP_REASON_COUNT; reason++)
        for (wk_list *link; (link = wk_list_pop(&dropped[reason]));)
            answer_dropped(WK_CONTAINER_OF(link, wk_request, queued.link), reason);
}

static wk_error *check_request(const wk_sequencer *self, const wk_request *request)
{
    const char *model = self->model->info.name;
    /* Without a row, it would shift the rows of the slots after its own. */
    if (request->batch_size != 1 && self->model->info.max_batch_size > 0 && request->input_count)
        return wk_errorf(WK_INVALID_ARG,
                         "inference request to model '%s' must specify batch-size 1 due to "
                         "requirements of sequence batcher; it has %" PRIu32 " rows",
                         model, request->batch_size);
    if (wk_sequence_id_is_set(wk_sequence_id_of(request)))
        return wk_controls_check_id(&self->roster.controls, request);
    if (self->roster.is_iterative)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "inference request to model '%s' must specify a non-zero or non-empty "
                     "correlation ID: set the parameter sequence_id",
                     model);
}

static wk_error *submit_elsewhere(wk_sequencer *self, wk_request *request)
{
    wk_sequence_id id = wk_sequence_id_of(request);
    wk_model *home =
        has_kin(self) && !wk_request_is_relayed(request) ? wk_kin_find(self, id) : NULL;
    if (!home)
        return wk_errorf(WK_INVALID_ARG,
                         "inference request for sequence %s to model '%s' must specify the START "
                         "flag on the first request of the sequence. If it has begun, it has since "
                         "ended: by its END flag, a cancellation, an unload, or more than %" PRIu64
                         " microseconds without a request (max_sequence_idle_microseconds)",
                         wk_sequence_id_text(id).text, self->model->info.name,
                         self->roster.idle_us);
    wk_error *err = wk_relay_submit(request, home);
    wk_model_unref(home);
    return err;
}

/* Under the lock. */
static wk_error *admit(wk_sequencer *self, wk_request *request, bool starts)
{
    /* An ensemble or a caller accepted its request before the drain, or as part of a live sequence.
     */
    if (starts && self->is_draining && !wk_request_is_inner(request))
        return wk_scheduler_stopping_error();
    uint64_t now_ns = request->factory->submitted_ns;
    WK_TRY(wk_roster_add(&self->roster, request, now_ns));
    if (request->queued.owner) { /* or else it was dropped at once */
        request->submission.on_release = on_release;
        if (wk_request_is_cancelled(request))
            wk_roster_drop(&self->roster, request, WK_DROP_CANCELLED, now_ns);
    }
    wk_dispatcher_offer(self->dispatcher, request);
    tend(self);
    return NULL;
}

static wk_error *submit(wk_scheduler *scheduler, wk_request *request)
{
    wk_sequencer *self = from_scheduler(scheduler);
    WK_TRY(check_request(self, request));
    wk_sequence_id id = wk_sequence_id_of(request);
    bool has_id = wk_sequence_id_is_set(id);
    bool starts = !has_id || request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START;
    bool was_open_elsewhere = starts && has_id && has_kin(self) && wk_kin_close(self, id);

    wk_dispatcher_lock(self->dispatcher);
    bool is_open = wk_roster_has(&self->roster, id);
    if (!is_open && !starts) {
        wk_dispatcher_unlock(self->dispatcher);
        return submit_elsewhere(self, request);
    }
    /* The log may call back, so it waits for the unlock; by then the request may be gone. */
    char *conflict = starts && (is_open || was_open_elsewhere)
                         ? wk_strf("sequence %s for model '%s'", wk_sequence_id_text(id).text,
                                   self->model->info.name)
                         : NULL;
    wk_error *err = admit(self, request, starts);
    wk_dispatcher_unlock(self->dispatcher);
    if (conflict && !err)
        WK_LOG_WARNING("%s has a conflict: it starts again without having ended, and forgets its "
                       "past. Two callers may be using one sequence_id",
                       conflict);
    free(conflict);
    return err;
}

static void cancel(wk_scheduler *scheduler, wk_request *request)
{
    wk_sequencer *self = from_scheduler(scheduler);
    wk_dispatcher_lock(self->dispatcher);
    wk_roster_drop(&self->roster, request, WK_DROP_CANCELLED, wk_now_ns());
    wk_sequencer_commit(self);
    if (has_kin(self) && !wk_request_is_relayed(request))
        wk_relay_cancel(request);
}

static void drain(wk_scheduler *scheduler)
{
    wk_kin_drain(from_scheduler(scheduler));
}

static void retire(wk_scheduler *scheduler, wk_model *successor)
{
    if (successor && successor->scheduler->kind == scheduler->kind)
        wk_kin_join(from_scheduler(scheduler), from_scheduler(successor->scheduler));
    else
        wk_kin_unload(from_scheduler(scheduler));
}

static size_t live_sequences(wk_scheduler *scheduler)
{
    return wk_kin_count_sequences(from_scheduler(scheduler));
}

static void sequencer_free(wk_scheduler *scheduler)
{
    wk_sequencer *self = from_scheduler(scheduler);
    if (self->dispatcher) {
        wk_dispatcher_lock(self->dispatcher);
        self->is_closing = true;
        bool was_current = self->standing == WK_SEQUENCER_CURRENT;
        wk_dispatcher_unlock(self->dispatcher);
        if (was_current)
            wk_kin_unload(self); /* no request can reach the older loads any more */
    }
    wk_kin_leave(self);
    wk_alarm_stop(self->model->runtime->alarms, &self->alarm);
    wk_dispatcher_free(self->dispatcher);
    wk_roster_fini(&self->roster);
    free(self);
}

/* As wk_batch_hold_count, for the backlog. */
static uint64_t backlog_hold_count(uint64_t seated_count)
{
    static const char variable[] = "TRITONSERVER_BACKLOG_DELAY_SCHEDULER";
    const char *text = getenv(variable);
    uint64_t count = 0;
    if (!text || !*text)
        return 0;
    if (!wk_str_to_u64(wk_str_of(text), &count))
        WK_LOG_WARNING("%s has no effect: '%s' is not a count", variable, text);
    else if (seated_count)
        return count;
    else if (count)
        WK_LOG_WARNING("%s has no effect without TRITONSERVER_DELAY_SCHEDULER", variable);
    return 0;
}

wk_error *wk_sequencer_new(wk_model *model, wk_scheduler **out)
{
    static const wk_scheduler_kind kind = {.submit = submit,
                                           .cancel = cancel,
                                           .drain = drain,
                                           .retire = retire,
                                           .live_sequences = live_sequences,
                                           .free = sequencer_free};
    *out = NULL;
    wk_sequencer *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (wk_sequencer){.scheduler.kind = &kind,
                           .source = {.take = take,
                                      .finish = finish,
                                      .has_work = has_work,
                                      .prepare_warm_up = prepare_warm_up,
                                      .binds_instances = true},
                           .model = model,
                           .alarm.fire = on_alarm,
                           .alarm_due_ns = WK_NEVER,
                           .awaited_seated = wk_batch_hold_count(model)};
    self->awaited_backlog = backlog_hold_count(self->awaited_seated);
    wk_sequence_report_unused(model);
    wk_list_init(&self->kin);
    wk_forming_init(&self->forming, model);
    wk_error *err = wk_roster_init(&self->roster, model);
    if (!err)
        err =
            wk_dispatcher_new(model, &self->source, self->forming.max_requests, &self->dispatcher);
    if (err)
        sequencer_free(&self->scheduler);
    else
        *out = &self->scheduler;
    return err;
}

wk_error *wk_sequence_check_files(const wk_model *model)
{
    wk_sequence_report_unused(model);
    wk_state_forms forms = {0};
    wk_error *err = wk_state_forms_read(&forms, model);
    wk_state_forms_fini(&forms);
    return err;
}
