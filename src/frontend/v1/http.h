/* http.h: Triton 1's API over HTTP, which has every path under /api/. Thread: the exchange's loop.
 */
#pragma once

#include "frontend/frontend.h"
#include "frontend/v1/control.h"
#include "net/http1.h"

static inline bool wk_v1_has_path(const wk_exchange *exchange)
{
    return wk_str_starts(exchange->path, WK_STR("/api/"));
}

/* The events of such an exchange. */
void wk_v1_http_head(const wk_frontend *frontend, wk_exchange *exchange);
void wk_v1_http_request(wk_exchange *exchange);
void wk_v1_http_gone(wk_exchange *exchange);

/* ---- http_route.c ---- */

/* Names are borrowed from the path, and so still percent-encoded. False if no route has it. */
bool wk_v1_route_find(wk_str path, wk_v1_action *action, unsigned *method, wk_arguments *arguments);

/* The value of `format` in the query. Its ptr is NULL if there is none. */
wk_str wk_v1_format(const wk_exchange *exchange);

/* ---- For http_infer.c ---- */

/* The state of an exchange starts with this, and is its `user` until the reply. */
typedef struct {
    const wk_frontend *frontend;
    wk_exchange *exchange;
    wk_v1_action action;
} wk_v1_exchange;

/* Sets *out to the header NV-Status. err is NULL for a success. */
WK_NODISCARD wk_error *wk_v1_status_header(const wk_v1_exchange *self, const wk_error *err,
                                           wk_header *out);

/* Takes err, and replies with it and no body. id is the request's, or 0. */
WK_COLD void wk_v1_http_fail(const wk_v1_exchange *self, int status, wk_error *err, uint64_t id);

/* The first sets the exchange's `user`, unless it fails. */
WK_NODISCARD wk_error *wk_v1_http_infer_head(const wk_v1_exchange *base, const wk_query *query);
void wk_v1_http_infer_start(wk_v1_exchange *base);
void wk_v1_http_infer_abandon(wk_v1_exchange *base);
