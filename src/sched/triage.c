/* triage.c: see triage.h. */
#include "sched/triage.h"

#include "base/clock.h"

/* The owner of a model with a goal has asked for refusals. A client with a deadline has not. */
static wk_estimate cost(const wk_triage *triage, const wk_due *due, uint64_t bytes)
{
    return wk_forecast_of(triage->forecast, bytes, due->is_goal);
}

/* What a batch will hardly exceed. An erratic model is not held to more than half again. */
static uint64_t safe_ns(const wk_triage *triage, const wk_due *due, uint64_t bytes)
{
    wk_estimate estimate = cost(triage, due, bytes);
    return estimate.mean_ns + WK_MIN(2 * estimate.spread_ns, estimate.mean_ns / 2);
}

/* Under a goal, a request that just misses a batch waits for it and then runs in the next. Two
 * fifths for each leave a margin. Where a lone request takes longer, it may have company that adds
 * half to that. */
static uint64_t longest_batch_ns(const wk_triage *triage, const wk_due *due, uint64_t lone_bytes)
{
    if (!due->is_goal)
        return WK_NEVER;
    uint64_t lone_ns = cost(triage, due, lone_bytes).mean_ns;
    return WK_MAX(due->span_ns / 5 * 2, lone_ns + lone_ns / 2 + WK_US);
}

/* ---- At the door ---- */

/* How many requests like this one, of `bytes` each, go into a batch. */
static uint64_t batch_count(const wk_triage *triage, const wk_request *request, uint64_t bytes)
{
    uint64_t most = WK_MAX(triage->rules->max_size / WK_MAX(request->batch_size, 1U), 1);
    const wk_due *due = &request->submission.due;
    uint64_t longest_ns = longest_batch_ns(triage, due, bytes);
    uint64_t least = longest_ns == WK_NEVER ? most : 1;
    while (least < most) {
        uint64_t middle = most - (most - least) / 2;
        if (cost(triage, due, middle * bytes).mean_ns <= longest_ns)
            least = middle;
        else
            most = middle - 1;
    }
    return least;
}

bool wk_triage_admits(const wk_triage *triage, const wk_outlook *outlook, const wk_request *request,
                      uint64_t now_ns, uint64_t *finish_ns)
{
    const wk_due *due = &request->submission.due;
    *finish_ns = 0;
    if (due->at_ns <= now_ns)
        return false;
    wk_backlog ahead = wk_queue_ahead_of(triage->queue, request);
    uint64_t bytes = (ahead.bytes + request->byte_size) / (ahead.count + 1);
    uint64_t count = ahead.count ? batch_count(triage, request, bytes) : 1;
    uint64_t batches = ahead.count / count;
    if (batches < outlook->idle)
        return true;

    uint64_t full_ns = cost(triage, due, count * bytes).mean_ns;
    /* An instance answers a moment before it is idle, and its caller may be back by then. */
    if (!ahead.count && outlook->soonest_ns <= full_ns / 4)
        return true;
    uint64_t wait_ns =
        wk_time_after(outlook->soonest_ns, batches, full_ns / outlook->instances + 1);
    uint64_t own_ns = cost(triage, due, ahead.count % count * bytes + request->byte_size).mean_ns;
    if (due->is_goal && batches)
        own_ns = WK_MAX(own_ns, full_ns); /* in such a crowd, its batch will fill */
    *finish_ns = wk_time_after(now_ns + own_ns, wait_ns, 1);
    /* A goal is to be met as the client measures it. A deadline is the client's to spend. */
    uint64_t margin_ns = due->is_goal ? wait_ns / 4 + due->span_ns / 10 : 0;
    return wk_time_after(*finish_ns, margin_ns, 1) <= due->at_ns;
}

/* ---- At the instance ---- */

static uint64_t due_of(const wk_request *request)
{
    return request->submission.due.at_ns ? request->submission.due.at_ns : WK_NEVER;
}

static void refuse(const wk_triage *triage, wk_request *request, wk_list *refused)
{
    wk_queue_remove(triage->queue, request);
    request->submission.is_late = true;
    wk_list_append(refused, &request->queued.link);
}

uint64_t wk_triage_expire(const wk_triage *triage, uint64_t now_ns, wk_list *refused)
{
    wk_request *first;
    while ((first = wk_queue_first(triage->queue)) && due_of(first) <= now_ns)
        refuse(triage, first, refused);
    return first ? due_of(first) : WK_NEVER;
}

/* The front of the queue, as a batch that starts now. */
typedef struct {
    uint32_t count; /* as far as a goal lets it grow */
    uint64_t bytes;
    wk_request *tightest; /* the first to be due */
    uint32_t timely;      /* of them, how many could run together and all be in time */
    uint64_t timely_bytes;
    wk_request *after_timely; /* NULL if those are the whole queue */
} candidate;

static candidate survey(const wk_triage *triage, uint32_t most, uint64_t now_ns)
{
    wk_request *first = wk_queue_first(triage->queue);
    const wk_due *due = &first->submission.due;
    uint64_t longest_ns = longest_batch_ns(triage, due, first->byte_size);
    candidate found = {.tightest = first, .after_timely = first};
    for (wk_request *at = first; at && found.count < most;) {
        uint64_t bytes = found.bytes + at->byte_size;
        if (found.count && longest_ns != WK_NEVER && cost(triage, due, bytes).mean_ns > longest_ns)
            break;
        found.bytes = bytes;
        if (due_of(at) < due_of(found.tightest))
            found.tightest = at;
        at = wk_queue_next(triage->queue, at);
        if (found.timely == found.count++ &&
            now_ns + safe_ns(triage, &found.tightest->submission.due, bytes) <
                due_of(found.tightest)) {
            found.timely = found.count;
            found.timely_bytes = bytes;
            found.after_timely = at;
        }
    }
    return found;
}

/* Small batches for the sake of their oldest requests would serve ever fewer, ever later. So a
 * batch is cut only a little, or if the rest of the queue can afford it. */
static bool may_cut(const wk_triage *triage, const candidate *batch, uint64_t now_ns)
{
    if (batch->timely >= batch->count - batch->count / 4)
        return true;
    const wk_due *due = &batch->tightest->submission.due;
    uint64_t end_ns = now_ns + cost(triage, due, batch->timely_bytes).mean_ns +
                      safe_ns(triage, due, batch->bytes - batch->timely_bytes);
    return batch->timely && wk_queue_size(triage->queue) == batch->count &&
           end_ns < due_of(batch->after_timely);
}

/* A queue delay may use half of the time that the batch has to spare. */
static uint64_t latest_start_ns(const wk_triage *triage, const candidate *batch)
{
    const wk_request *tightest = batch->tightest;
    uint64_t since_ns = tightest->factory->submitted_ns;
    uint64_t done_ns = since_ns + safe_ns(triage, &tightest->submission.due, batch->bytes);
    if (due_of(tightest) == WK_NEVER)
        return WK_NEVER;
    return since_ns + (due_of(tightest) - WK_MIN(done_ns, due_of(tightest))) / 2;
}

uint32_t wk_triage_measure(const wk_triage *triage, uint64_t now_ns, uint64_t *due_ns,
                           wk_list *refused)
{
    for (;;) {
        wk_triage_expire(triage, now_ns, refused);
        uint32_t count = wk_batch_measure(triage->rules, triage->queue, now_ns, due_ns);
        uint32_t waiting = (uint32_t)WK_MIN(wk_queue_size(triage->queue), UINT32_MAX);
        if (!waiting)
            return 0;
        /* While a queue delay runs, the whole queue would fit in one batch. */
        candidate batch = survey(triage, count ? count : waiting, now_ns);
        if (!count && batch.count == waiting && now_ns < latest_start_ns(triage, &batch)) {
            *due_ns = WK_MIN(*due_ns, latest_start_ns(triage, &batch));
            return 0;
        }
        if (may_cut(triage, &batch, now_ns))
            return batch.timely;
        /* With nobody else to serve, trying costs nothing. */
        if (waiting == 1)
            return 1;
        refuse(triage, batch.tightest, refused);
    }
}
