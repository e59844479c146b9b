/* http_generate.h: generate and generate_stream. Thread: the exchange's loop. */
#pragma once

#include "frontend/http.h"
#include "frontend/operations.h"

/* The three events of an exchange with either route. On success the first leaves the state in *out,
 * which lives in the exchange's arena. */
typedef struct wk_http_generate wk_http_generate;

WK_NODISCARD wk_error *wk_http_generate_head(const wk_frontend *frontend, wk_exchange *exchange,
                                             const wk_query *query, bool streams,
                                             wk_http_generate **out);
void wk_http_generate_start(wk_http_generate *generate);
void wk_http_generate_abandon(wk_http_generate *generate);
