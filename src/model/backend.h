/* backend.h: backend libraries. They belong to the process: there is one object for each name and
 * path, and it stays open until the last server is gone. Thread: any. */
#pragma once

#include "base/list.h"
#include "config/config.h"
#include "model/options.h"

#define WK_MAX_PREFERRED_GROUPS 8

struct TRITONBACKEND_Backend {
    wk_list link;
    char *name;
    char *path;
    char *folder;
    void *library;
    wk_document *config;
    void *state;
    TRITONBACKEND_ExecutionPolicy execution_policy;
    wk_preferred_group preferred_groups[WK_MAX_PREFERRED_GROUPS];
    size_t preferred_group_count;

    /* All but execute may be NULL. */
    TRITONSERVER_Error *(*initialize)(wk_backend *);
    TRITONSERVER_Error *(*finalize)(wk_backend *);
    TRITONSERVER_Error *(*get_attributes)(wk_backend *, TRITONBACKEND_BackendAttribute *);
    TRITONSERVER_Error *(*initialize_model)(wk_model *);
    TRITONSERVER_Error *(*finalize_model)(wk_model *);
    TRITONSERVER_Error *(*initialize_instance)(wk_instance *);
    TRITONSERVER_Error *(*finalize_instance)(wk_instance *);
    TRITONSERVER_Error *(*is_instance_ready)(wk_instance *);
    TRITONSERVER_Error *(*execute)(wk_instance *, TRITONBACKEND_Request **, uint32_t);
};

/* Each server holds the backends for as long as it lives. */
void wk_backends_hold(void);
void wk_backends_release(void);

/* Borrows the backend to the caller, opening and initializing it first if need be. */
WK_NODISCARD wk_error *wk_backend_get(const wk_options *options, const char *name, const char *path,
                                      wk_backend **out);

/* Points options->backend_folder at the backends beside this library, unless it names another. */
WK_NODISCARD wk_error *wk_backends_settle_folder(wk_options *options);

/* The path of the model's backend library, for the caller to free: in the version's folder, the
 * model's or the backend's. If there is none, the error says how else to serve the model. */
WK_NODISCARD wk_error *wk_backend_search(const wk_model *model, char **path);
