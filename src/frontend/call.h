/* call.h: one inference, from its first byte to its last response, whatever the protocol.
 *
 * A protocol makes a call, opens it on a model, describes the request, submits it, receives its
 * results, and closes it. It may close it at any point. The call itself lasts until the server has
 * also released the request and sent FINAL, which come in either order and on any thread.
 *
 * Thread: the call's loop, for every function and callback here.
 * Names and values are copied, and may not hold a NUL. After an error, close the call. */
#pragma once

#include "frontend/frontend.h"
#include "frontend/result.h"
#include "frontend/throttle.h"
#include "net/visit.h"

typedef struct wk_call wk_call;

/* NULL without memory. Costs no malloc in the steady state. */
wk_call *wk_call_new(const wk_frontend *frontend, wk_loop *loop);

/* At most once: has the call tell the visit its model and its id. Accepts NULL for either. */
void wk_call_set_visit(wk_call *call, wk_visit *visit);

/* The owner is done with the call and gets no further result. A request that is still running is
 * cancelled. Allowed inside the result callback. Accepts NULL. */
void wk_call_close(wk_call *call);

/* ---- Memory that lasts as long as the call, and so until the request is released ---- */

wk_arena *wk_call_arena(wk_call *call);

/* For tensor data of any size: uninitialised, and aligned to at least 16. It counts against the
 * budget for bodies, since a tensor can be several times the size of its encoding. */
WK_NODISCARD wk_error *wk_call_alloc(wk_call *call, size_t size, char **out);

/* Has release(object) run on the loop when the call ends. On failure it has run already. */
WK_NODISCARD wk_error *wk_call_hold(wk_call *call, void (*release)(void *object), void *object);

/* ---- The request ---- */

/* Finds the model; empty version text means the highest that is ready. Precedes all below. */
WK_NODISCARD wk_error *wk_call_open(wk_call *call, wk_str model, wk_str version);

/* If *err came of wk_call_open and a load on demand could mend it, takes it and returns true.
 * Unless the call is closed first, resume then runs once, later, and opens the call again. It gets
 * `message` back. Otherwise *err stays, or becomes the reason why the call cannot wait. */
typedef void wk_call_resume(void *owner, wk_str message);
bool wk_call_awaits_model(wk_call *call, wk_error **err, wk_call_resume *resume, void *owner,
                          wk_str message);

/* Borrowed until the call is closed. */
const WHELK_ModelInfo *wk_call_model(const wk_call *call);

WK_NODISCARD wk_error *wk_call_set_id(wk_call *call, wk_str id);

/* The answer is of no use later than this after the submission. Of several, the least holds. */
WK_NODISCARD wk_error *wk_call_set_deadline(wk_call *call, uint64_t deadline_us);

/* Applies sequence_id, sequence_start, sequence_end, priority, timeout and whelk.deadline_us
 * (integers of either type, if not negative), refuses names that start with "triton_", and passes
 * the rest to the backend. A protocol first takes out the names that are its own, such as
 * binary_data_output. */
WK_NODISCARD wk_error *wk_call_set_parameter(wk_call *call, const wk_parameter *parameter);

/* Whether a sequence_id other than 0 or "" has been set. */
bool wk_call_has_sequence(const wk_call *call);

/* Makes the header a string parameter if forward, which is not NULL, matches its name. */
WK_NODISCARD wk_error *wk_call_forward_header(wk_call *call, const wk_forward *forward, wk_str name,
                                              wk_str value);

/* Borrows data for as long as the call lasts (see wk_call_hold), or copies it if it is misaligned
 * for its type. The server compares it with the shape and the model on submission. */
WK_NODISCARD wk_error *wk_call_add_input(wk_call *call, wk_str name, wk_type type,
                                         const int64_t *shape, size_t rank, wk_str data);

/* With no output added, the model gives them all. */
WK_NODISCARD wk_error *wk_call_add_output(wk_call *call, wk_str name, wk_output_options options);

/* Sets `binary` on the outputs that were not added by name. */
void wk_call_set_binary_default(wk_call *call, bool binary);

/* The same for tensors in shared memory. A result has an error if their memory was lost. */
WK_NODISCARD wk_error *wk_call_add_shared_input(wk_call *call, wk_str name, wk_type type,
                                                const int64_t *shape, size_t rank,
                                                wk_shm_range range);
WK_NODISCARD wk_error *wk_call_add_shared_output(wk_call *call, wk_str name, wk_shm_range range);

/* ---- Tracing ---- */

static inline bool wk_call_may_trace(const wk_frontend *frontend)
{
    return frontend->tracer && wk_tracer_is_on(frontend->tracer);
}

/* Once, if wk_call_may_trace: lets the tracer pick the call, given the values of those two headers.
 * Returns what wk_call_sample does from then on. */
wk_sample *wk_call_trace(wk_call *call, wk_str traceparent, wk_str tracestate);

/* NULL unless the call is traced. Borrowed until it is closed. */
wk_sample *wk_call_sample(const wk_call *call);

/* Notes that the event of this static name happens now, unless sample is NULL. */
static inline void wk_mark_now(wk_sample *sample, const char *name)
{
    if (sample)
        wk_sample_mark(sample, name, wk_now_ns());
}

/* ---- Running ---- */

/* Takes result. Never runs inside another wk_call function. A model that is not decoupled gives
 * exactly one result, which is final and not empty. A decoupled one gives any number, in order, and
 * the last is final. If memory runs out the request is cancelled, and a final result says so. */
typedef void wk_result_callback(void *owner, wk_result *result);

/* Before the submission, from which on the call keeps it. Only a decoupled model heeds it. */
void wk_call_set_throttle(wk_call *call, wk_throttle *throttle);

/* Before the submission: says whether the server was draining when the request began to arrive. */
void wk_call_set_late(wk_call *call, bool is_late);

/* At most once. On failure no result follows. A late call is refused, unless it may be the next
 * request of a sequence. */
WK_NODISCARD wk_error *wk_call_submit(wk_call *call, wk_result_callback *on_result, void *owner);
