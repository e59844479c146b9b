/* demand.h: loads a model at its first request. With a memory limit, one model loads at a time, and
 * idle ones make room for it, the least recently used first.
 *
 * A model is pinned if it was asked for by name, at the start or by a load, or if its config says
 * so. It is busy while it has a request, a response or a sequence. A member stays as long as its
 * ensemble. Thread: any that may block. The lock comes before all others. */
#pragma once

#include "repository/catalog.h"

typedef struct {
    pthread_mutex_t lock; /* whose turn it is; a load that a model asks for may go without */
    _Atomic uint64_t loads;
    _Atomic uint64_t evictions;
} wk_demand;

typedef struct {
    uint64_t asked_ns;
    bool keeps_limit;
    bool has_lock;
} wk_demand_turn;

/* As wk_server_acquire, for a model that was not served a moment ago. */
WK_NODISCARD wk_error *wk_demand_acquire(wk_server *server, const char *name, int64_t version,
                                         wk_model **out);

/* Around any other load, also in other modes. A stop waits for the second. */
void wk_demand_begin_load(wk_server *server, wk_demand_turn *turn);
void wk_demand_end_load(wk_server *server, const wk_demand_turn *turn);

/* Whether a request would load this version, which is not served, with no failure in sight. */
bool wk_demand_would_load(wk_server *server, const char *name, int64_t version);
