/* throttle.h: max_inflight_requests. Each step has that many places, which all of an ensemble's
 * runs share. A job without a place waits in a list, and no thread waits with it. Thread: any. */
#pragma once

#include "ensemble/run.h"

typedef struct wk_throttle wk_throttle;

WK_NODISCARD wk_error *wk_throttle_new(wk_alarms *alarms, uint32_t step_count, uint32_t limit,
                                       wk_throttle **out);

/* No job is left. Accepts NULL. */
void wk_throttle_free(wk_throttle *throttle);

/* Whether the job may go on now. If not, the throttle keeps it, and launches it again later. */
bool wk_throttle_enter(wk_throttle *throttle, wk_job *job);

/* Passes the job's place to the next in line, and launches that. Hold no lock. */
void wk_throttle_leave(wk_throttle *throttle, const wk_job *job);

/* The run, whose lock is held, has stopped: another thread launches its waiting jobs, to end. */
void wk_throttle_dismiss(wk_throttle *throttle, wk_run *run);

/* Holds up a producer while jobs of its run wait for a place, so that they do not pile up. */
void wk_throttle_await(wk_throttle *throttle, const wk_run *run);
