/* http.h: what the HTTP ports speak. The context of each handler is a wk_frontend:
 * (wk_http1_server){&wk_http_handler, frontend, limits}. */
#pragma once

#include "frontend/frontend.h"
#include "net/http1.h"

/* KServe v2 with Triton's extensions, and Triton 1's API. */
extern const wk_http1_handler wk_http_handler;

/* The server's health checks of both, and nothing else. */
extern const wk_http1_handler wk_health_handler;

/* Prometheus metrics, at /metrics. */
extern const wk_http1_handler wk_metrics_handler;
