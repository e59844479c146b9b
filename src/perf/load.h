/* load.h: sends the requests, from a few event loops that share nothing while they run.
 * Once it has reached a level it allocates nothing. Thread: one, which is not a loop's. */
#pragma once

#include "perf/requests.h"
#include "perf/tally.h"

typedef struct wk_load wk_load;

/* Connects, and sends nothing yet. Borrows all three until wk_load_free returns. */
WK_NODISCARD wk_error *wk_load_new(const wk_perf_settings *settings, const wk_perf_model *model,
                                   const wk_perf_requests *requests, wk_load **out);

/* Starts a concurrency or a rate. Nothing may be in flight. */
void wk_load_start(wk_load *load, double level);

/* Sends nothing more, apart from a last request for each open sequence. Returns how many requests
 * are still in flight; call it again to learn more. */
size_t wk_load_stop(wk_load *load);

/* Moves what has happened since the last call, or since the start, into *out. */
void wk_load_harvest(wk_load *load, wk_tally *out);

/* How many requests have ended since the last harvest. */
uint64_t wk_load_count(wk_load *load);

/* A copy of the first failure, if a request has failed. That stops its thread's sending. */
WK_NODISCARD wk_error *wk_load_failure(wk_load *load);

/* Abandons what is in flight. Accepts NULL. */
void wk_load_free(wk_load *load);
