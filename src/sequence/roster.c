/* roster.c: what each event does to a sequence. Each ends by settling it. */
#include "sequence/roster.h"

#include "base/clock.h"
#include "model/model.h"
#include "sched/dispatcher.h"
#include "sequence/sequence.h"

static wk_sequence *find(const wk_roster *roster, wk_sequence_id id)
{
    wk_sequence_entry *entry = wk_sequence_table_find(&roster->open, id);
    return entry ? WK_CONTAINER_OF(entry, wk_sequence, entry) : NULL;
}

static wk_sequence *longest_idle(const wk_roster *roster)
{
    return wk_list_empty(&roster->idle) ? NULL
                                        : WK_CONTAINER_OF(roster->idle.next, wk_sequence, link);
}

static void end(wk_roster *roster, wk_sequence *sequence, uint64_t now_ns)
{
    wk_sequence_close(roster, sequence);
    wk_sequence_settle(roster, sequence, now_ns);
}

wk_error *wk_roster_init(wk_roster *roster, const wk_model *model)
{
    const Inference__ModelSequenceBatching *config = wk_model_config(model)->sequence_batching;
    const Inference__ModelSequenceBatching__StrategyOldest *oldest =
        config->strategy_choice_case == INFERENCE__MODEL_SEQUENCE_BATCHING__STRATEGY_CHOICE_OLDEST
            ? config->oldest
            : NULL;
    *roster = (wk_roster){.idle_us = config->max_sequence_idle_microseconds,
                          .is_iterative = config->iterative_sequence,
                          .awaits_release = oldest || config->iterative_sequence || config->n_state,
                          .holds_slot = oldest || config->iterative_sequence,
                          .preserves_order = oldest && oldest->preserve_ordering};
    wk_order_init(&roster->order);
    wk_list_init(&roster->backlog);
    wk_list_init(&roster->idle);
    wk_list_init(&roster->finished);
    for (size_t i = 0; i < WK_DROP_REASON_COUNT; i++)
        wk_list_init(&roster->dropped[i]);
    wk_controls_init(&roster->controls, model);
    WK_TRY(wk_state_forms_read(&roster->forms, model));

    uint32_t slots = WK_MIN((uint32_t)WK_MAX(model->info.max_batch_size, 1), WK_MAX_BATCH_REQUESTS);
    if (oldest && oldest->max_candidate_sequences > 0)
        slots = (uint32_t)oldest->max_candidate_sequences;
    roster->lanes = calloc(model->instance_count, sizeof *roster->lanes);
    if (!roster->lanes)
        return wk_error_no_memory();
    roster->lane_count = model->instance_count;
    for (uint32_t i = 0; i < roster->lane_count; i++)
        WK_TRY(wk_lane_init(&roster->lanes[i], model->instances[i]->group->passive ? 0 : slots,
                            !oldest));
    return NULL;
}

void wk_roster_fini(wk_roster *roster)
{
    for (wk_sequence *idle; (idle = longest_idle(roster));)
        end(roster, idle, 0);
    for (uint32_t i = 0; i < roster->lane_count; i++)
        wk_lane_fini(&roster->lanes[i]);
    free(roster->lanes);
    wk_sequence_table_fini(&roster->open);
    wk_state_forms_fini(&roster->forms);
    wk_order_fini(&roster->order);
}

/* Starts a sequence for a request without an id, under one that is not in use and that the model's
 * CORRID input can hold. */
static wk_error *start_unnamed(wk_roster *roster, wk_request *request, wk_sequence **out)
{
    bool is_text = roster->controls.id.port.type == WK_TYPE_BYTES;
    wk_sequence_id_string digits;
    wk_sequence_id id;
    do {
        roster->made_id = roster->made_id % INT32_MAX + 1;
        id = (wk_sequence_id){.number = roster->made_id};
        if (is_text) {
            digits = wk_sequence_id_text(id);
            id = (wk_sequence_id){.text = digits.text};
        }
    } while (find(roster, id));

    wk_sequence *sequence;
    WK_TRY(wk_sequence_new(roster, id, &sequence));
    wk_error *err =
        is_text ? wk_request_set_text(request, &request->correlation_text, id.text) : NULL;
    if (err) {
        end(roster, sequence, 0);
        return err;
    }
    sequence->altered.request = request;
    sequence->altered.flags = request->flags;
    sequence->altered.lacked_id = true;
    sequence->altered.had_text_id = request->has_text_correlation;
    request->flags = TRITONSERVER_REQUEST_FLAG_SEQUENCE_START;
    request->has_text_correlation = is_text;
    request->correlation_id = id.number;
    *out = sequence;
    return NULL;
}

static void note_timeout(wk_roster *roster, wk_sequence *sequence, const wk_request *request)
{
    wk_heap *deadlines = &roster->backlog_deadlines;
    uint64_t due_ns = wk_time_after(request->factory->submitted_ns, request->timeout_us, WK_US);
    if (wk_heap_has(deadlines, &sequence->deadline) && sequence->deadline.key <= due_ns)
        return;
    wk_heap_remove(deadlines, &sequence->deadline);
    wk_heap_insert(deadlines, &sequence->deadline, due_ns);
}

wk_error *wk_roster_add(wk_roster *roster, wk_request *request, uint64_t now_ns)
{
    wk_sequence_id id = wk_sequence_id_of(request);
    wk_sequence *sequence = find(roster, id);
    if (!sequence)
        WK_TRY(wk_sequence_id_is_set(id) ? wk_sequence_new(roster, id, &sequence)
                                         : start_unnamed(roster, request, &sequence));
    request->submission.scheduler_data = sequence;
    wk_sequence_enqueue(roster, sequence, request, &sequence->waiting);
    if (!sequence->lane && request->timeout_us)
        note_timeout(roster, sequence, request);
    if (request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_END)
        wk_sequence_close(roster, sequence);
    wk_sequence_settle(roster, sequence, now_ns);
    return NULL;
}

uint32_t wk_roster_slot(const wk_request *request)
{
    const wk_sequence *sequence = request->queued.owner;
    return sequence->slot;
}

wk_lane *wk_roster_lane(const wk_request *request)
{
    const wk_sequence *sequence = request->submission.scheduler_data;
    return sequence->lane;
}

void wk_roster_start(wk_roster *roster, wk_request *request, uint64_t now_ns)
{
    wk_sequence *sequence = request->queued.owner;
    wk_sequence_take_ready(roster, sequence);
    sequence->running_count++;
    sequence->lane->is_executing = true;
    wk_sequence_settle(roster, sequence, now_ns);
}

bool wk_roster_release(wk_roster *roster, wk_request *request, uint64_t now_ns)
{
    wk_sequence *sequence = request->submission.scheduler_data;
    /* Triton's example of an iterative backend reports a request's statistics after its release. */
    bool lingers = roster->is_iterative && sequence->lane->is_executing;
    if (lingers)
        wk_list_append(&sequence->lane->finished, &request->queued.link);
    wk_request *next = wk_sequence_next(sequence, NULL);
    sequence->running_count--;
    wk_sequence_restore(sequence, request);
    /* There is no telling whether the backend made a cancelled request's step. */
    if (wk_request_is_cancelled(request))
        wk_sequence_break(roster, sequence, next, WK_DROP_ORPHANED);
    else if (roster->is_iterative && !next)
        wk_sequence_close(roster, sequence);
    wk_sequence_settle(roster, sequence, now_ns);
    return !lingers;
}

static void requeue(wk_roster *roster, wk_request *request, uint64_t now_ns)
{
    wk_sequence *sequence = request->submission.scheduler_data;
    sequence->running_count--;
    if (sequence->altered.request != request) {
        sequence->altered.request = request;
        sequence->altered.flags = request->flags;
        sequence->altered.lacked_id = false;
    }
    request->flags = 0;
    wk_request_drop_own_inputs(request);
    wk_sequence_enqueue(roster, sequence, request, sequence->waiting.next);
    if (wk_request_is_cancelled(request))
        wk_roster_drop(roster, request, WK_DROP_CANCELLED, now_ns);
    else
        wk_sequence_settle(roster, sequence, now_ns);
}

void wk_roster_reschedule(wk_roster *roster, wk_request *request, uint64_t now_ns)
{
    wk_lane *lane = wk_roster_lane(request);
    if (lane->is_executing)
        wk_list_append(&lane->rescheduled, &request->queued.link);
    else
        requeue(roster, request, now_ns);
}

void wk_roster_finish(wk_roster *roster, wk_lane *lane, uint64_t now_ns)
{
    lane->is_executing = false;
    wk_list_splice(&roster->finished, &lane->finished);
    for (wk_list *link; (link = wk_list_pop(&lane->rescheduled));)
        requeue(roster, WK_CONTAINER_OF(link, wk_request, queued.link), now_ns);
}

static void drop_all(wk_roster *roster, wk_sequence *sequence, wk_drop_reason reason)
{
    for (wk_request *request; (request = wk_sequence_next(sequence, NULL));)
        wk_sequence_drop(roster, sequence, request, reason);
}

void wk_roster_drop(wk_roster *roster, wk_request *request, wk_drop_reason reason, uint64_t now_ns)
{
    wk_sequence *sequence = request->queued.owner;
    if (!sequence)
        return;
    wk_request *next = wk_sequence_next(sequence, request);
    wk_drop_reason of_others = reason == WK_DROP_CANCELLED ? WK_DROP_ORPHANED : reason;
    wk_sequence_drop(roster, sequence, request, reason);
    if (sequence->lane)
        wk_sequence_break(roster, sequence, next, of_others);
    else
        drop_all(roster, sequence, of_others);
    wk_sequence_settle(roster, sequence, now_ns);
}

void wk_roster_close(wk_roster *roster, wk_sequence_id id, uint64_t now_ns)
{
    wk_sequence *sequence = find(roster, id);
    if (sequence)
        end(roster, sequence, now_ns);
}

static uint64_t idle_deadline(const wk_roster *roster)
{
    const wk_sequence *idle = longest_idle(roster);
    if (!idle)
        return WK_NEVER;
    if (roster->evicts_idle && !wk_list_empty(&roster->backlog))
        return 0;
    return wk_time_after(idle->idle_since_ns, roster->idle_us, WK_US);
}

static uint64_t backlog_deadline(const wk_roster *roster)
{
    return roster->backlog_deadlines.min ? roster->backlog_deadlines.min->key : WK_NEVER;
}

void wk_roster_expire(wk_roster *roster, uint64_t now_ns)
{
    while (backlog_deadline(roster) <= now_ns) {
        wk_sequence *late = WK_CONTAINER_OF(roster->backlog_deadlines.min, wk_sequence, deadline);
        drop_all(roster, late, WK_DROP_TIMED_OUT);
        wk_sequence_settle(roster, late, now_ns);
    }
    while (idle_deadline(roster) <= now_ns)
        end(roster, longest_idle(roster), now_ns);
}

uint64_t wk_roster_next_deadline(const wk_roster *roster)
{
    for (size_t i = 0; i < WK_DROP_REASON_COUNT; i++)
        if (!wk_list_empty(&roster->dropped[i]))
            return 0;
    if (!wk_list_empty(&roster->finished))
        return 0;
    uint64_t idle_ns = idle_deadline(roster);
    return WK_MIN(idle_ns, backlog_deadline(roster));
}
