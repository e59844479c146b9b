/* sequence.c: see sequence.h. */
#include "sequence/sequence.h"

static wk_request *request_at(const wk_list *link)
{
    return WK_CONTAINER_OF(link, wk_request, queued.link);
}

static bool starts(const wk_request *request)
{
    return request->flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START;
}

static size_t *waiting_count(wk_roster *roster, const wk_sequence *sequence)
{
    return sequence->lane ? &roster->seated_waiting : &roster->backlog_waiting;
}

wk_error *wk_sequence_new(wk_roster *roster, wk_sequence_id id, wk_sequence **out)
{
    size_t text_size = id.text ? strlen(id.text) + 1 : 0;
    wk_sequence *sequence = malloc(sizeof *sequence + text_size);
    if (!sequence)
        return wk_error_no_memory();
    *sequence = (wk_sequence){.entry.id = id, .is_open = true};
    if (id.text)
        sequence->entry.id.text = memcpy(sequence->text, id.text, text_size);
    wk_error *err = wk_sequence_table_add(&roster->open, &sequence->entry);
    if (err) {
        free(sequence);
        return err;
    }
    wk_list_init(&sequence->waiting);
    wk_list_append(&roster->backlog, &sequence->link);
    roster->live_count++;
    *out = sequence;
    return NULL;
}

void wk_sequence_close(wk_roster *roster, wk_sequence *sequence)
{
    if (sequence->is_open)
        wk_sequence_table_remove(&roster->open, &sequence->entry);
    sequence->is_open = false;
}

static void sequence_free(wk_roster *roster, wk_sequence *sequence)
{
    wk_list_remove(&sequence->link);
    wk_heap_remove(&roster->backlog_deadlines, &sequence->deadline);
    roster->live_count--;
    wk_states_free(sequence->states);
    free(sequence);
}

/* Not from the backlog: a request there would hold up responses that the callers with the slots
 * are waiting for, before they end their sequences. */
static void keep_order(wk_roster *roster, wk_request *request)
{
    if (roster->preserves_order && !request->factory->detour)
        wk_order_enrol(&roster->order, request->factory);
}

void wk_sequence_enqueue(wk_roster *roster, wk_sequence *sequence, wk_request *request,
                         wk_list *place)
{
    request->queued.owner = sequence;
    wk_list_append(place, &request->queued.link);
    ++*waiting_count(roster, sequence);
    if (sequence->lane) {
        wk_list_remove(&sequence->link);
        keep_order(roster, request);
    }
}

void wk_sequence_take_ready(wk_roster *roster, wk_sequence *sequence)
{
    wk_queue_remove(&sequence->lane->ready, sequence->ready);
    sequence->lane->ready_count--;
    sequence->ready->queued.owner = NULL;
    sequence->ready = NULL;
    roster->seated_waiting--;
}

void wk_sequence_restore(wk_sequence *sequence, wk_request *request)
{
    if (sequence->altered.request != request)
        return;
    sequence->altered.request = NULL;
    request->flags = sequence->altered.flags;
    if (!sequence->altered.lacked_id)
        return;
    request->correlation_id = 0;
    request->has_text_correlation = sequence->altered.had_text_id;
    if (request->correlation_text.text)
        *request->correlation_text.text = '\0';
}

void wk_sequence_drop(wk_roster *roster, wk_sequence *sequence, wk_request *request,
                      wk_drop_reason reason)
{
    if (request == sequence->ready) {
        wk_sequence_take_ready(roster, sequence);
    } else {
        wk_list_remove(&request->queued.link);
        request->queued.owner = NULL;
        --*waiting_count(roster, sequence);
    }
    wk_sequence_restore(sequence, request);
    request->submission.on_release = NULL;
    wk_list_append(&roster->dropped[reason], &request->queued.link);
}

wk_request *wk_sequence_next(const wk_sequence *sequence, const wk_request *request)
{
    if (!request && sequence->ready)
        return sequence->ready;
    const wk_list *link =
        request && request != sequence->ready ? request->queued.link.next : sequence->waiting.next;
    return link == &sequence->waiting ? NULL : request_at(link);
}

void wk_sequence_break(wk_roster *roster, wk_sequence *sequence, wk_request *next,
                       wk_drop_reason reason)
{
    while (next && !starts(next)) {
        wk_request *dropped = next;
        next = wk_sequence_next(sequence, dropped);
        wk_sequence_drop(roster, sequence, dropped, reason);
    }
    if (!next)
        wk_sequence_close(roster, sequence);
}

static wk_error *add_own_inputs(wk_roster *roster, wk_sequence *sequence, wk_request *request)
{
    WK_TRY(wk_controls_add(&roster->controls, request));
    if (roster->forms.count == 0)
        return NULL;
    if (starts(request) || !sequence->states) {
        wk_states_free(sequence->states);
        sequence->states = wk_states_new(&roster->forms);
    }
    return sequence->states ? wk_states_lend(sequence->states, request) : wk_error_no_memory();
}

/* For the request just taken from the front of the waiting ones. Either that happens, or it is
 * dropped. */
static void make_ready(wk_roster *roster, wk_sequence *sequence, wk_request *request)
{
    wk_error *err = add_own_inputs(roster, sequence, request);
    if (!err)
        err = wk_queue_push(&sequence->lane->ready, request);
    if (err) {
        wk_error_free(err);
        wk_sequence_drop(roster, sequence, request, WK_DROP_NO_MEMORY);
        wk_sequence_break(roster, sequence, wk_sequence_next(sequence, NULL), WK_DROP_NO_MEMORY);
        return;
    }
    sequence->ready = request;
    sequence->lane->ready_count++;
}

static void advance_seated(wk_roster *roster, wk_sequence *sequence, uint64_t now_ns)
{
    bool runs = sequence->running_count > 0;
    bool must_wait = runs && roster->awaits_release;
    for (wk_list *first;
         !sequence->ready && !must_wait && (first = wk_list_pop(&sequence->waiting));)
        make_ready(roster, sequence, request_at(first));
    if (wk_sequence_next(sequence, NULL))
        return;

    if (sequence->is_open) {
        if (!runs && wk_list_empty(&sequence->link)) {
            sequence->idle_since_ns = now_ns;
            wk_list_append(&roster->idle, &sequence->link);
        }
        return;
    }
    if (sequence->has_slot && !(runs && roster->holds_slot)) {
        wk_lane_free_slot(sequence->lane, sequence->slot);
        sequence->has_slot = false;
    }
    if (!runs)
        sequence_free(roster, sequence);
}

static void seat(wk_roster *roster, wk_sequence *sequence, wk_lane *lane)
{
    wk_heap_remove(&roster->backlog_deadlines, &sequence->deadline);
    sequence->lane = lane;
    sequence->slot = wk_lane_take_slot(lane);
    sequence->has_slot = true;
    wk_list_each (link, &sequence->waiting) {
        roster->backlog_waiting--;
        roster->seated_waiting++;
        keep_order(roster, request_at(link));
    }
}

void wk_sequence_settle(wk_roster *roster, wk_sequence *sequence, uint64_t now_ns)
{
    if (sequence->lane) {
        advance_seated(roster, sequence, now_ns);
    } else if (wk_list_empty(&sequence->waiting)) {
        wk_sequence_close(roster, sequence);
        sequence_free(roster, sequence);
    }
    wk_lane *lane;
    while (!wk_list_empty(&roster->backlog) &&
           (lane = wk_lanes_choose(roster->lanes, roster->lane_count))) {
        wk_sequence *first = WK_CONTAINER_OF(wk_list_pop(&roster->backlog), wk_sequence, link);
        seat(roster, first, lane);
        advance_seated(roster, first, now_ns);
    }
}
