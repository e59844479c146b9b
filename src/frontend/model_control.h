/* model_control.h: passes a client's load or unload to the server.
 * Thread: one that may wait for as long as a model takes. */
#pragma once

#include "frontend/arguments.h"
#include "whelk/whelk.h"

/* arena is for scratch. */
WK_NODISCARD wk_error *wk_control_load(TRITONSERVER_Server *server, const char *model,
                                       const wk_arguments *arguments, wk_arena *arena);
WK_NODISCARD wk_error *wk_control_unload(TRITONSERVER_Server *server, const char *model,
                                         const wk_arguments *arguments);
