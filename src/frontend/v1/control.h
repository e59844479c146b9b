/* control.h: the requests of Triton 1's API other than inference. Each is one or more of the shared
 * operations, done as an errand. */
#pragma once

#include "config/message.h"
#include "frontend/errand.h"
#include "frontend/v1/service.h"

typedef enum {
    WK_V1_INFER,
    WK_V1_STATUS,
    WK_V1_LIVE,
    WK_V1_READY,
    WK_V1_LOAD,
    WK_V1_UNLOAD,
    WK_V1_INDEX,
    WK_V1_REGIONS,
    WK_V1_REGISTER,
    WK_V1_CUDA_REGISTER,
    WK_V1_UNREGISTER,
    WK_V1_UNREGISTER_ALL,
} wk_v1_action;

typedef enum {
    WK_V1_ANSWER_TEXT,
    WK_V1_ANSWER_BINARY,
    WK_V1_ANSWER_JSON,
    WK_V1_ANSWER_GRPC, /* the field of the method's response that follows request_status */
} wk_v1_answer_form;

/* A caller's secrets: check(caller, operation) refuses an operation whose secret it has not shown.
 */
typedef struct {
    wk_error *(*check)(const wk_frontend *frontend, const void *caller, wk_operation operation);
    const void *caller;
} wk_v1_gate;

/* Lives inside its owner, which zeroes it and sets action, form and the errand's frontend,
 * claim, arguments and done. The answer of a health check is empty if it holds. */
typedef struct {
    wk_errand errand;
    wk_v1_action action;
    wk_v1_answer_form form;

    /* What a status may tell this caller. */
    bool shows_statistics;
    bool shows_repository;
} wk_v1_control;

/* The operation whose access rules the action has. A status has further ones. */
wk_operation wk_v1_operation(wk_v1_action action);

/* Checks the caller's key and secrets, once the action and the model are known. */
WK_NODISCARD wk_error *wk_v1_control_admit(wk_v1_control *control, wk_v1_gate gate);

/* Thread: the loop's. As wk_errand_start. */
void wk_v1_control_start(wk_v1_control *control, wk_loop *loop);

/* Counts a request that succeeded, for the status. */
void wk_v1_control_count(const wk_v1_control *control, uint64_t start_ns);

/* ---- status.c. Each waits, and gives a message that lives in arena. ---- */

WK_NODISCARD wk_error *wk_v1_server_status(const wk_v1_control *control, wk_arena *arena,
                                           wk_message **out);
WK_NODISCARD wk_error *wk_v1_repository_index(const wk_v1_control *control, wk_arena *arena,
                                              wk_message **out);
WK_NODISCARD wk_error *wk_v1_regions(const wk_v1_control *control, wk_arena *arena,
                                     wk_message **out);
