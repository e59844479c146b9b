/* turnstile.h: max_inflight_requests. Each step has that many places, which all of an ensemble's
 * runs share. A job without a place waits in a list, and no thread waits with it. A step that keeps
 * sequences has no list: a run's jobs beyond the limit go on, and only hold up their producer.
 * Thread: any. */
#pragma once

#include "ensemble/run.h"

typedef struct wk_turnstile wk_turnstile;

WK_NODISCARD wk_error *wk_turnstile_new(wk_alarms *alarms, uint32_t step_count, uint32_t limit,
                                        wk_turnstile **out);

/* No job is left. Accepts NULL. */
void wk_turnstile_free(wk_turnstile *turnstile);

/* Whether the job may go on now. If not, the turnstile keeps it, and launches it again later. */
bool wk_turnstile_enter(wk_turnstile *turnstile, wk_job *job);

/* Passes the job's place to the next in line, and launches that. Hold no lock. */
void wk_turnstile_leave(wk_turnstile *turnstile, const wk_job *job);

/* The run, whose lock is held, has stopped: another thread launches its waiting jobs, to end. */
void wk_turnstile_dismiss(wk_turnstile *turnstile, wk_run *run);

/* Counts an answer into the run's backlog when it is complete, and out when it is being sent. */
void wk_turnstile_count_answer(wk_turnstile *turnstile, wk_run *run, bool is_waiting);

/* Holds up a producer while its run has a backlog, so that tensors do not pile up. */
void wk_turnstile_await(wk_turnstile *turnstile, const wk_run *run);
