/* call_state.h: the inside of a call, shared by call.c (its life), call_request.c (its request)
 * and call_shared.c (its shared memory). A field belongs to the call's loop unless it says
 * otherwise. */
#pragma once

#include "frontend/call.h"
#include "net/loop.h"

#include <stdalign.h>

typedef struct wk_call_held wk_call_held;
typedef struct wk_call_span wk_call_span;
typedef struct wk_call_wait wk_call_wait;

typedef struct {
    const wk_frontend *frontend;
    wk_loop *loop;
    wk_call_held *held;
    wk_visit *visit; /* a reference, or NULL */

    TRITONSERVER_InferenceRequest *request; /* deleted only when the call ends */
    const WHELK_ModelInfo *model;
    wk_str id;
    uint32_t flags;
    uint64_t deadline_us; /* or 0 */
    bool has_sequence_id;
    bool is_late;
    bool has_joined; /* see wk_throttle_join */
    bool is_limited; /* its API key is for some models only */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t parameter_count;
    wk_wanted_output *last_wanted;
    wk_call_span *spans;
    struct {
        const char *name; /* set if its model is not loaded, but may be on demand */
        int64_t version;
        wk_call_wait *wait;
    } cold;

    /* The server's callbacks read these, and nothing changes them after the submission. */
    wk_wanted wanted;
    wk_sample *sample;     /* a reference, or NULL */
    wk_throttle *throttle; /* may be NULL; has_joined keeps it */

    wk_result_callback *on_result;
    void *owner;
    bool closed;
    bool running;    /* from submission until both FINAL and the release have been seen */
    bool answered;   /* FINAL has reached the loop */
    wk_result *only; /* a response that waits for FINAL, if the model is not decoupled */
    size_t response_count;
} wk_call_state;

/* What the server's callbacks touch, on any thread. */
typedef struct {
    /* Newest first. Whoever pushes on an empty stack posts `deliver`. A push releases the result to
     * the loop, and acquires the loop's last use of the task. */
    _Atomic(wk_result *) arrived;
    wk_task deliver;

    /* Set aside at submission, so that FINAL never needs memory. */
    wk_result *final;
    atomic_bool lost_response; /* relaxed: FINAL's push follows it */

    /* Set by the release callback, and by the loop once it has delivered FINAL. The second of the
     * two ends the run; acquire and release, since that frees what the first was using. */
    atomic_bool half_done;
    wk_task finish;
} wk_call_mailbox;

struct wk_call {
    wk_call_state state;
    wk_call_mailbox mailbox;
    wk_arena arena;
    alignas(WK_ARENA_ALIGNMENT) char storage[3840];
};

/* call_request.c: wk_call_add_input for all of a span that is on a GPU. */
WK_NODISCARD wk_error *wk_call_add_gpu_input(wk_call *call, wk_str name, wk_type type,
                                             const int64_t *shape, size_t rank,
                                             const wk_shm_span *span);

/* call_wait.c: what came of the wait. */
WK_NODISCARD wk_error *wk_call_take_loaded(wk_call *call, TRITONSERVER_InferenceRequest **out);

/* ---- call_shared.c, for a call that has spans ---- */

/* Before the submission: decides which outputs the model writes straight to their regions. */
void wk_call_place_outputs(wk_call *call);

/* wk_result_read, after which the outputs that belong in regions are there. */
WK_NODISCARD wk_error *wk_call_read_shared(const wk_call *call, wk_result *result);

/* No result follows, so a region that was unregistered meanwhile is gone before the last reply. */
void wk_call_finish_spans(wk_call *call);
