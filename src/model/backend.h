/* backend.h: backend libraries. They belong to the process: there is one object for each name and
 * place, so backends in Python share a library and nothing else. One from the backend folder stays
 * open until the last server is gone, and one that came with a model until its last model is.
 * Thread: any. */
#pragma once

#include "base/list.h"
#include "config/config.h"
#include "model/options.h"

#define WK_MAX_PREFERRED_GROUPS 8
#define WK_WORKFLOW_BACKEND "nvtabular"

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
    bool loads_instances_in_parallel;
    struct timespec modified; /* of its file, when that was opened */
    bool is_installed;
    bool is_python_based;
    bool is_changing;   /* backend.c's lock; a thread is opening or closing it */
    size_t model_count; /* backend.c's lock */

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

typedef struct {
    char *library;
    char *folder;         /* the library's, or the one with the backend's model.py */
    bool is_python_based; /* the library is the python backend's, which runs that file */
} wk_backend_place;

/* Each server holds the backends for as long as it lives. */
void wk_backends_hold(void);
void wk_backends_release(void);

/* Lends the backend until wk_backend_put, opening and initializing it first if need be. Waits for
 * no other backend. */
WK_NODISCARD wk_error *wk_backend_get(const wk_options *options, const char *name,
                                      const wk_backend_place *place, wk_backend **out);

/* May finalize the backend. Accepts NULL. */
void wk_backend_put(wk_backend *backend);

/* Points a folder of the options at the one of this name in whelk's install, unless it names
 * another. */
WK_NODISCARD wk_error *wk_plugins_settle_folder(wk_options *options, const char **member,
                                                const char *name);

/* The path of a file in the version's folder, the model's or the backend's, for the caller to free.
 * NULL if it is in none. */
WK_NODISCARD wk_error *wk_backend_find_file(const wk_model *model, const char *file, char **path);

/* Where the model's backend is. If there is none, the error says how else to serve the model.
 * Call wk_backend_place_fini also after a failure. */
WK_NODISCARD wk_error *wk_backend_search(const wk_model *model, wk_backend_place *place);

/* Where the nvtabular backend is, if this Python model has a saved workflow that it may run in the
 * model's stead. Otherwise place->library is NULL. */
WK_NODISCARD wk_error *wk_backend_search_stand_in(const wk_model *model, wk_backend_place *place);
void wk_backend_place_fini(wk_backend_place *place);
