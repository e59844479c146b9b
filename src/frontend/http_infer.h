/* http_infer.h: one inference over HTTP. Thread: the exchange's loop. */
#pragma once

#include "frontend/call.h"
#include "frontend/http.h"
#include "frontend/operations.h"

/* The three events of an exchange whose route is infer. The first may reply; otherwise it leaves
 * the state in *out, which lives in the exchange's arena. */
typedef struct wk_http_infer wk_http_infer;

void wk_http_infer_head(const wk_frontend *frontend, wk_exchange *exchange, const wk_query *query,
                        wk_http_infer **out);
void wk_http_infer_start(wk_http_infer *infer);
void wk_http_infer_abandon(wk_http_infer *infer);

/* ---- For every route that runs a model ---- */

/* How things stood when a request's head came. Its body may take much longer. */
typedef struct {
    uint64_t head_ns;
    bool is_late;
} wk_http_arrival;

static inline wk_http_arrival wk_http_arrive(const wk_frontend *frontend,
                                             const wk_exchange *exchange)
{
    return (wk_http_arrival){wk_loop_now_ns(exchange->loop), wk_frontend_is_draining(frontend)};
}

/* Makes a call that keeps the exchange, unless *out has waited for its model; opens it, and lets
 * the tracer pick it. The caller closes *out also after a failure. */
WK_NODISCARD wk_error *wk_http_open_call(const wk_frontend *frontend, wk_exchange *exchange,
                                         const wk_query *query, wk_http_arrival arrival,
                                         wk_call **out);

/* Forwards the headers, and submits. */
WK_NODISCARD wk_error *wk_http_submit(const wk_frontend *frontend, const wk_exchange *exchange,
                                      wk_call *call, wk_result_callback *callback, void *owner);

/* ---- For every route ---- */

/* Refuses the operation unless the exchange has the secret that it needs. The status is 403. */
WK_NODISCARD wk_error *wk_http_check_secret(const wk_frontend *frontend,
                                            const wk_exchange *exchange, wk_operation operation);

/* Takes err, and replies with its status and message. */
void wk_http_fail(wk_exchange *exchange, wk_error *err);
