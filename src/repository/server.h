/* server.h: a server is a catalog of models and what they share. Thread: any. */
#pragma once

#include "repository/catalog.h"
#include "repository/claims.h"
#include "repository/demand.h"
#include "repository/gpu_metrics.h"
#include "repository/poller.h"
#include "telemetry/host.h"

typedef enum {
    WK_SERVING,
    WK_DRAINING,  /* still serving, but not ready */
    WK_FINISHING, /* takes only the calls of its own models */
    WK_STOPPED,   /* takes no more requests */
} wk_server_phase;

struct TRITONSERVER_Server {
    wk_runtime runtime;
    wk_catalog catalog;
    wk_repositories repositories;
    wk_claims claims;
    wk_poller poller;
    wk_demand demand;
    wk_host_metrics host_metrics;
    wk_gpu_metrics gpu_metrics;
    _Atomic wk_server_phase phase; /* only moves on; publishes nothing */
    atomic_bool is_unready;        /* WHELK_ServerSetUnready */
    atomic_uint exit_timeout_s;
    uint64_t started_unix_ns;
};

/* Returns when the models have loaded. With exit_on_error, one that did not is an error. */
WK_NODISCARD wk_error *wk_server_new(const wk_options *options, wk_server **out);

/* Stops the server first. If that fails, models still use it, so it is not freed. */
WK_NODISCARD wk_error *wk_server_free(wk_server *server);

WK_NODISCARD wk_error *wk_server_drain(wk_server *server);

/* Takes no more requests, and waits until those in flight and any loads are done and the models are
 * gone. Fails once the exit timeout has passed. */
WK_NODISCARD wk_error *wk_server_stop(wk_server *server);

/* Fails once the server has stopped; unless the thread acts for a model, once it begins to. */
WK_NODISCARD wk_error *wk_server_check_running(wk_server *server);

/* No load begins once the server drains, or its start is cancelled, except for a model that is
 * finishing its requests. */
bool wk_server_may_load(wk_server *server);
WK_NODISCARD wk_error *wk_server_check_loading(wk_server *server);

size_t wk_server_live_sequences(wk_server *server);

/* Fills in *lease, for the model that the thread acts for if there is one, and takes it. */
WK_NODISCARD wk_error *wk_server_lease(wk_server *server, const char *name, wk_lease *lease);
void wk_server_end_lease(wk_server *server, wk_lease *lease);

/* As far as its loads tell: no backend is asked. */
bool wk_server_seems_ready(wk_server *server);

/* WHELK_ServerReadiness; name is NULL for the whole server. */
WK_NODISCARD wk_error *wk_server_readiness(wk_server *server, const char *name, int64_t version,
                                           bool may_wait, WHELK_Readiness *out, wk_error **reason);

/* A new reference to a version that is ready, or for WK_ANY_VERSION the highest. The second loads
 * it on demand, and so may block, unless the thread is in a turn. */
WK_NODISCARD wk_error *wk_server_find(wk_server *server, const char *name, int64_t version,
                                      wk_model **out);
WK_NODISCARD wk_error *wk_server_acquire(wk_server *server, const char *name, int64_t version,
                                         wk_model **out);
