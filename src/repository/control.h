/* control.h: what decides which models are served: the start, and calls to load and unload.
 * Thread: any that may block. */
#pragma once

#include "repository/server.h"

/* Loads what the options ask for. With exit_on_error, a model that does not load is an error. */
WK_NODISCARD wk_error *wk_control_start(wk_server *server);

/* Returns when the model, and those that it needs as an ensemble, have loaded or failed. */
WK_NODISCARD wk_error *wk_control_load(wk_server *server, const char *name,
                                       const TRITONSERVER_Parameter *const *parameters,
                                       uint64_t parameter_count);

/* The same on demand, in a turn that has begun. The model may be evicted again. */
WK_NODISCARD wk_error *wk_control_load_unpinned(wk_server *server, const char *name,
                                                const wk_demand_turn *turn);

/* Waits for a load of the model, but not for its requests. With with_members, the models that were
 * only loaded for it go too. */
WK_NODISCARD wk_error *wk_control_unload(wk_server *server, const char *name, bool with_members);

/* Fails unless repositories may be registered and unregistered. `what` names the call. */
WK_NODISCARD wk_error *wk_control_check_registering(const wk_server *server, const char *what);
