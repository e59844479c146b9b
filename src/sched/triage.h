/* triage.h: keeps a queue useful when more comes than its model can serve. It concerns only
 * requests that are due at some time. Not thread-safe. It reads no clock.
 *
 * An idle instance always tries a request that is not yet overdue. That costs others little, and it
 * keeps the forecast true, so that no mistake in it can shut a model for good. */
#pragma once

#include "sched/batch.h"
#include "sched/forecast.h"

/* When a model's instances are expected to have room. */
typedef struct {
    uint32_t instances; /* at least 1 */
    uint32_t idle;
    uint64_t soonest_ns; /* from now until the first is free */
} wk_outlook;

typedef struct {
    const wk_batch_rules *rules;
    const wk_forecast *forecast;
    wk_queue *queue;
} wk_triage;

/* For a request that is due and not yet queued. If false, *finish_ns is when it would be done. */
bool wk_triage_admits(const wk_triage *triage, const wk_outlook *outlook, const wk_request *request,
                      uint64_t now_ns, uint64_t *finish_ns);

/* As wk_batch_measure, for a batch that will be done in time. Requests that stand in the way of one
 * move from the queue to `refused`, by queued.link. */
uint32_t wk_triage_measure(const wk_triage *triage, uint64_t now_ns, uint64_t *due_ns,
                           wk_list *refused);

/* Moves those at the front that are overdue. Returns when the next is, or WK_NEVER. */
uint64_t wk_triage_expire(const wk_triage *triage, uint64_t now_ns, wk_list *refused);
