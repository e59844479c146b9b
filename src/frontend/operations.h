/* operations.h: everything that a client can ask for, whatever the protocol, and the gates that
 * each request passes. Thread: any. */
#pragma once

#include "base/buf.h"
#include "frontend/arguments.h"
#include "frontend/frontend.h"
#include "frontend/keys.h"

typedef enum {
    WK_OP_SERVER_LIVE,
    WK_OP_SERVER_READY,
    WK_OP_MODEL_READY,
    WK_OP_SERVER_METADATA,
    WK_OP_MODEL_METADATA,
    WK_OP_MODEL_CONFIG,
    WK_OP_MODEL_STATISTICS,
    WK_OP_REQUEST_STATISTICS,
    WK_OP_REPOSITORY_INDEX,
    WK_OP_MODEL_LOAD,
    WK_OP_MODEL_UNLOAD,
    WK_OP_SERVER_STATUS,
    WK_OP_SERVER_ACTIVITY,
    WK_OP_CONSOLE,   /* its files, which hold no data */
    WK_OP_V1_STATUS, /* made of several others */
    WK_OP_INFER,
    WK_OP_GENERATE,
    WK_OP_GENERATE_STREAM,
    WK_OP_SHARED_MEMORY_STATUS,
    WK_OP_SHARED_MEMORY_REGISTER,
    WK_OP_SHARED_MEMORY_UNREGISTER,
    WK_OP_CUDA_MEMORY_STATUS,
    WK_OP_CUDA_MEMORY_REGISTER,
    WK_OP_CUDA_MEMORY_UNREGISTER,
    WK_OP_TRACE_SETTINGS,
    WK_OP_LOG_SETTINGS,
    WK_OP_METRICS,
    WK_OP_COUNT,
} wk_operation;

/* What a caller of the operation must show, or NULL. restrictions may be NULL. */
const wk_restriction *wk_operation_restriction(const wk_restrictions *restrictions,
                                               wk_operation operation);

/* Who asks, and for what, as far as that is known yet. */
typedef struct {
    wk_str authorization; /* the value of that header; its ptr is NULL if there is none */
    const wk_str *model;  /* NULL until it is known */
    bool changes;         /* it brings new trace or log settings */
} wk_claim;

/* Thread: a loop's. The one check of API keys, which gives WK_UNAUTHENTICATED or WK_FORBIDDEN. A
 * protocol makes it when a request's head is in, so as to keep no body in vain; wk_errand_start and
 * wk_call_permit make it again on the whole request. scope may be NULL, and *scope is borrowed
 * until the loop's current callback returns. */
WK_NODISCARD wk_error *wk_operation_permit(const wk_frontend *frontend, wk_operation operation,
                                           wk_claim claim, wk_scope *scope);

/* Whether the operation is a probe or a file of the console, for which no key is asked. */
bool wk_operation_is_open(wk_operation operation);

/* Every request passes here before any work is done for it; a stream does so for each message.
 * While the server drains it refuses loads and unloads, and inference unless a sequence is live:
 * the call is then late, and wk_call_submit decides. */
WK_NODISCARD wk_error *wk_operation_admit(const wk_frontend *frontend, wk_operation operation);

#define WK_ANY_VERSION INT64_C(-1)

/* Empty text is WK_ANY_VERSION. */
WK_NODISCARD wk_error *wk_version_parse(wk_str text, int64_t *out);

/* WK_OP_SERVER_LIVE, WK_OP_SERVER_READY and WK_OP_MODEL_READY are checks. The answer of one is
 * empty if it holds, and otherwise says that it does not. An unknown model is not ready, which is
 * no error. */
bool wk_operation_is_check(wk_operation operation);

/* Makes a check as wk_operation_run does, unless that would wait for a backend. */
WK_NODISCARD wk_error *wk_operation_try_check(const wk_frontend *frontend, wk_operation operation,
                                              const wk_query *query, wk_buf *out, bool *must_wait);

/* The threads that must run the operation, or NULL if it never waits and a loop may. Sets the
 * job's key, which lasts as long as the query, and whether it is long. */
wk_workers *wk_operation_workers(const wk_frontend *frontend, wk_operation operation,
                                 const wk_query *query, wk_job *job);

/* Does any operation but an inference. Adds its answer, if it has one, to out, in the
 * JSON of the HTTP protocol; WK_OP_METRICS gives Prometheus text. */
WK_NODISCARD wk_error *wk_operation_run(const wk_frontend *frontend, wk_operation operation,
                                        const wk_arguments *arguments, wk_buf *out);
