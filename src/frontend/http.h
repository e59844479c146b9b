/* http.h: what the HTTP ports speak. The context of both handlers is a wk_frontend:
 * (wk_http1_server){&wk_http_handler, frontend, limits}. */
#pragma once

#include "frontend/frontend.h"
#include "net/http1.h"

/* KServe v2 with Triton's extensions. */
extern const wk_http1_handler wk_http_handler;

/* Prometheus metrics, at /metrics. */
extern const wk_http1_handler wk_metrics_handler;
