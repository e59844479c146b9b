/* arguments.h: what a client passes to an operation other than inference, whatever the protocol.
 * All text is borrowed from the request, or from the arena that its reader was given. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "frontend/parameter.h"
#include "frontend/scope.h"

#define WK_MAX_UPLOADS 4096 /* in one load */
#define WK_MAX_SETTINGS 64  /* in one change */

/* Whom an operation is for, as the client wrote it. Over HTTP the path says all of this. */
typedef struct {
    wk_str model;   /* for statistics, empty means every model; for trace settings, the server */
    wk_str version; /* empty means the highest that is ready */
    wk_str place;   /* a region of shared memory, or a repository; empty means all */
} wk_query;

typedef struct {
    wk_str name; /* "file:PATH" */
    wk_str contents;
} wk_upload;

/* Each operation reads those that it needs. */
typedef struct {
    wk_query query;
    wk_scope scope;  /* that of the caller's API key */
    bool ready_only; /* for the index */

    /* For a load, and an unload. */
    wk_str config; /* its ptr is NULL if there is none */
    wk_upload *uploads;
    uint32_t upload_count;
    uint32_t upload_capacity;
    bool unload_dependents;

    /* For registering a region. */
    wk_str key;
    uint64_t offset;
    uint64_t byte_size;
    wk_str raw_handle; /* of CUDA memory */
    int64_t device_id;

    wk_str trace_changes; /* as for wk_tracer_settings */
    wk_parameter *log_changes;
    uint32_t log_change_count;
    uint32_t log_change_capacity;
} wk_arguments;

typedef enum {
    WK_LOAD_CONFIG,
    WK_LOAD_FILE,
} wk_load_parameter;

/* Which parameter of a load this is. Refuses any other name. */
WK_NODISCARD wk_error *wk_load_parameter_find(wk_str name, wk_load_parameter *out);

/* Refuses any name but unload_dependents. */
WK_NODISCARD wk_error *wk_unload_parameter_check(wk_str name);

WK_NODISCARD wk_error *wk_arguments_add_upload(wk_arguments *arguments, wk_arena *arena,
                                               wk_upload upload);
WK_NODISCARD wk_error *wk_arguments_add_log_change(wk_arguments *arguments, wk_arena *arena,
                                                   const wk_parameter *change);

/* A copy for the C API, whose text ends at a NUL. Refuses text that holds one, calling it `what`.
 */
WK_NODISCARD wk_error *wk_argument_text(wk_arena *arena, const char *what, wk_str text,
                                        const char **out);
