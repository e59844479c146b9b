/* scheduler.h: what a model asks of whatever decides when its requests run. */
#pragma once

#include "model/types.h"

typedef struct wk_scheduler wk_scheduler;

typedef struct {
    /* Thread: any; never waits for room. Takes a valid request on success: it is then answered and
     * released once, on any thread, perhaps before this returns. On failure no callback runs. */
    wk_error *(*submit)(wk_scheduler *scheduler, wk_request *request);

    /* Thread: any. The request, which may be in any state, has been marked as cancelled.
     * Runs no callback itself: callers hold their own locks while they cancel. */
    void (*cancel)(wk_scheduler *scheduler, wk_request *request);

    /* Thread: any. The server has begun to drain, so nothing should wait for more requests. */
    void (*drain)(wk_scheduler *scheduler);

    /* No request is left. */
    void (*free)(wk_scheduler *scheduler);
} wk_scheduler_kind;

struct wk_scheduler {
    const wk_scheduler_kind *kind;
};
