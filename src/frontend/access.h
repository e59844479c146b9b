/* access.h: where each protocol carries an API key, and how it refuses one. The rules are in
 * operations.h. Without keys, each call here costs one test. Thread: the request's loop. */
#pragma once

#include "frontend/call.h"
#include "frontend/operations.h"
#include "net/grpc_server.h"
#include "net/http1.h"

/* What a probe may send without a key. */
#define WK_OPEN_BODY_SIZE ((size_t)4 << 10)

/* The first header of the name counts, so that a request is one guess. */
wk_claim wk_http_claim(const wk_frontend *frontend, const wk_exchange *exchange);
wk_claim wk_grpc_claim(const wk_grpc_call *rpc);

/* Tells the visit the name of the key, if it is one of the server's. */
WK_COLD void wk_note_key(wk_visit *visit, const wk_frontend *frontend, wk_claim claim);

static inline void wk_http_note_key(const wk_frontend *frontend, const wk_exchange *exchange)
{
    if (exchange->visit)
        wk_note_key(exchange->visit, frontend, wk_http_claim(frontend, exchange));
}

/* Any POST of settings does, so that it can be refused before its body. */
bool wk_http_changes_settings(const wk_exchange *exchange, wk_operation operation);

/* For the head of a request. */
WK_NODISCARD wk_error *wk_http_permit(const wk_frontend *frontend, wk_exchange *exchange,
                                      wk_operation operation, wk_str model);

/* The same for the head of a call. */
WK_NODISCARD wk_error *wk_grpc_permit_head(wk_grpc_call *rpc, wk_operation operation);

/* For a call that is open. model is NULL until it is known. */
WK_NODISCARD wk_error *wk_grpc_permit(const wk_grpc_call *rpc, wk_operation operation,
                                      const wk_str *model);

/* call.c. Precedes wk_call_open, so that a caller does not learn which models exist. */
WK_NODISCARD wk_error *wk_call_permit(wk_call *call, wk_claim claim, wk_str model);

#define WK_HTTP_CHALLENGE                                                                          \
    ((wk_header){WK_STR("WWW-Authenticate"), WK_STR("Bearer realm=\"whelk\"")})

static inline int wk_denial_http_status(const wk_error *err)
{
    return err->code == WK_UNAUTHENTICATED ? 401 : 403;
}

/* Takes err, for which wk_error_is_denial holds, and replies with it. */
WK_COLD void wk_http_deny(wk_exchange *exchange, wk_error *err);
