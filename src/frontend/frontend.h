/* frontend.h: what the protocols of one server share. Any thread may read it. */
#pragma once

#include "base/error.h"
#include "frontend/forward.h"
#include "frontend/restriction.h"
#include "net/workers.h"
#include "shm/shm.h"
#include "trace/tracer.h"
#include "whelk/whelk.h"

#include <stdatomic.h>

#define WK_DEFAULT_MAX_INPUT_SIZE ((size_t)64 << 20)

typedef struct {
    size_t http_max_input_size;              /* bytes; 0 means WK_DEFAULT_MAX_INPUT_SIZE */
    const char *http_header_forward_pattern; /* NULL or "" forwards nothing */
    const char *grpc_header_forward_pattern;
    bool allow_client_shm;
    bool has_console;
    bool loads_on_demand;
    bool refuses_uploads; /* see upload.h */

    /* Borrowed until wk_frontend_free. Each may be NULL. */
    const wk_restrictions *http_restrictions;
    const wk_restrictions *grpc_restrictions;
    const struct wk_keys *keys;
    wk_tracer *tracer;
} wk_frontend_config;

typedef struct wk_frontend {
    TRITONSERVER_Server *server;
    TRITONSERVER_ResponseAllocator *allocator;
    size_t http_max_input_size;
    wk_forward *http_forward; /* NULL if nothing is forwarded */
    wk_forward *grpc_forward;
    const wk_restrictions *http_restrictions; /* NULL if nothing is restricted */
    const wk_restrictions *grpc_restrictions;
    const struct wk_keys *keys; /* NULL if no caller needs one */
    bool refuses_uploads;
    bool has_console;
    wk_tracer *tracer; /* NULL if nothing can be traced */
    bool loads_on_demand;
    wk_shm *shm;
    struct wk_v1_service *v1;
    wk_workers *loaders;  /* for loads and unloads */
    wk_workers *probers;  /* for asking backends whether their models are ready */
    wk_workers *clerks;   /* for whatever else may wait, so that it does not wait for a load */
    atomic_bool draining; /* relaxed: it guards no other data */
} wk_frontend;

/* Copies *config. Borrows server until wk_frontend_free. */
WK_NODISCARD wk_error *wk_frontend_new(TRITONSERVER_Server *server,
                                       const wk_frontend_config *config, wk_frontend **out);

/* Thread: any. Turns the server unready and refuses new work; calls in flight go on.
 * A call ends on its loop, so the loops must run until TRITONSERVER_ServerStop has returned. */
void wk_frontend_drain(wk_frontend *frontend);

static inline bool wk_frontend_is_draining(const wk_frontend *frontend)
{
    return atomic_load_explicit(&frontend->draining, memory_order_relaxed);
}

/* Thread: not a loop's, while the loops still run. Waits for the loads, and other operations, whose
 * callers have gone. */
void wk_frontend_stop(wk_frontend *frontend);

/* After the last call has ended and the loops have stopped. Accepts NULL. */
void wk_frontend_free(wk_frontend *frontend);
