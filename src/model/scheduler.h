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

    /* Thread: any, once. The model has been replaced or unloaded, and the repository is about to
     * drop its reference. Requests that were made before may still come, and must be served, but
     * nothing should wait for more. After an unload, successor is NULL. Otherwise it is the same
     * version loaded anew, and not yet published: it may take over what lives on. */
    void (*retire)(wk_scheduler *scheduler, wk_model *successor);

    /* Thread: any. May be NULL. How many sequences have started and not ended. */
    size_t (*live_sequences)(wk_scheduler *scheduler);

    /* Thread: any. May be NULL. The server will answer this submission itself, from its cache:
     * gives it its place among the others, if their order is kept. */
    void (*keep_order)(wk_scheduler *scheduler, wk_factory *factory);

    /* Both may be NULL, if the instances cannot change. The first warms up loaded instances and
     * puts them to work: all of them, or after a failure none. The second takes instances that it
     * has, gives them no more work, and frees each once its batch has ended. */
    wk_error *(*add_instances)(wk_scheduler *scheduler, wk_instance **instances, uint32_t count);
    void (*remove_instances)(wk_scheduler *scheduler, wk_instance **instances, uint32_t count);

    /* No request is left. */
    void (*free)(wk_scheduler *scheduler);
} wk_scheduler_kind;

struct wk_scheduler {
    const wk_scheduler_kind *kind;
};

/* For a request that would start a sequence after drain. */
WK_NODISCARD static inline wk_error *wk_scheduler_stopping_error(void)
{
    return wk_errorf(WK_UNAVAILABLE,
                     "Server is stopping, scheduler for model has stopped accepting "
                     "new inference requests: only sequences that have begun may go on");
}
