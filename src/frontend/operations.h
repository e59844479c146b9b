/* operations.h: everything that a client can ask for, whatever the protocol, and the one gate that
 * each request passes. Thread: any. */
#pragma once

#include "base/buf.h"
#include "frontend/frontend.h"

typedef enum {
    WK_OP_SERVER_LIVE,
    WK_OP_SERVER_READY,
    WK_OP_MODEL_READY,
    WK_OP_SERVER_METADATA,
    WK_OP_MODEL_METADATA,
    WK_OP_MODEL_CONFIG,
    WK_OP_MODEL_STATISTICS,
    WK_OP_REPOSITORY_INDEX,
    WK_OP_MODEL_LOAD,
    WK_OP_MODEL_UNLOAD,
    WK_OP_INFER,
    WK_OP_GENERATE,
    WK_OP_SHARED_MEMORY_STATUS,
    WK_OP_SHARED_MEMORY_REGISTER,
    WK_OP_SHARED_MEMORY_UNREGISTER,
    WK_OP_TRACE_SETTINGS,
    WK_OP_LOG_SETTINGS,
    WK_OP_METRICS,
    WK_OP_COUNT,
} wk_operation;

/* Every request passes here before any work is done for it; a stream does so for each message.
 * Refuses an operation that whelk lacks, and inference while the server drains. */
WK_NODISCARD wk_error *wk_operation_admit(const wk_frontend *frontend, wk_operation operation);

#define WK_ANY_VERSION INT64_C(-1)

/* Empty text is WK_ANY_VERSION. */
WK_NODISCARD wk_error *wk_version_parse(wk_str text, int64_t *out);

/* The arguments of an operation, as the client wrote them. Each operation reads those it needs. */
typedef struct {
    wk_str model;    /* for statistics, empty means every model */
    wk_str version;  /* empty means the highest that is ready */
    bool ready_only; /* for the index */
} wk_query;

/* Answers WK_OP_SERVER_LIVE, WK_OP_SERVER_READY or WK_OP_MODEL_READY. An unknown model is not
 * ready, which is no error. */
WK_NODISCARD wk_error *wk_operation_check(const wk_frontend *frontend, wk_operation operation,
                                          const wk_query *query, bool *out);

/* Adds the answer to out, in the JSON of the HTTP protocol, for the two metadata operations,
 * config, statistics, index and shared-memory status. WK_OP_METRICS gives Prometheus text, and
 * WK_OP_SHARED_MEMORY_UNREGISTER nothing. */
WK_NODISCARD wk_error *wk_operation_run(const wk_frontend *frontend, wk_operation operation,
                                        const wk_query *query, wk_buf *out);
