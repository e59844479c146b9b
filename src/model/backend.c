/* backend.c: opens, initializes and closes backend libraries. */
#include "model/backend.h"

#include "base/file.h"
#include "model/document.h"
#include "telemetry/log.h"

#include <dlfcn.h>
#include <pthread.h>

/* Held while a backend initializes, so that two models that need it do not both open it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wk_list backends = {&backends, &backends}; /* lock */
static size_t holders;                            /* lock */

static const struct {
    const char *symbol;
    size_t offset;
} entry_points[] = {
    {"TRITONBACKEND_Initialize", offsetof(wk_backend, initialize)},
    {"TRITONBACKEND_Finalize", offsetof(wk_backend, finalize)},
    {"TRITONBACKEND_GetBackendAttribute", offsetof(wk_backend, get_attributes)},
    {"TRITONBACKEND_ModelInitialize", offsetof(wk_backend, initialize_model)},
    {"TRITONBACKEND_ModelFinalize", offsetof(wk_backend, finalize_model)},
    {"TRITONBACKEND_ModelInstanceInitialize", offsetof(wk_backend, initialize_instance)},
    {"TRITONBACKEND_ModelInstanceFinalize", offsetof(wk_backend, finalize_instance)},
    {"TRITONBACKEND_ModelInstanceReady", offsetof(wk_backend, is_instance_ready)},
    {"TRITONBACKEND_ModelInstanceExecute", offsetof(wk_backend, execute)},
};

static void backend_free(wk_backend *backend)
{
    if (backend->finalize)
        WK_LOG_FAILURE(wk_error_in(backend->finalize(backend)), "failed finalizing backend");
    if (backend->library)
        dlclose(backend->library);
    wk_document_free(backend->config);
    free(backend->folder);
    free(backend->path);
    free(backend->name);
    free(backend);
}

static void add_member(wk_buf *json, const char *key, const char *value)
{
    if (!wk_str_ends(wk_buf_str(json), WK_STR("{")))
        wk_buf_add_char(json, ',');
    wk_buf_add_json_string(json, wk_str_of(key));
    wk_buf_add_char(json, ':');
    wk_buf_add_json_string(json, wk_str_of(value));
}

/* The backend's own settings override those for all backends, which override the server's. */
static wk_error *make_config(const wk_options *options, const char *name, wk_document **out)
{
    const char *const standard[][2] = {
        {"auto-complete-config", options->auto_complete ? "true" : "false"},
        {"backend-directory", options->backend_folder},
        {"min-compute-capability", "0.000000"},
        {"default-max-batch-size", "4"},
    };
    wk_buf json = {0};
    wk_buf_add_text(&json, "{\"cmdline\":{");
    for (size_t i = 0; i < WK_COUNT_OF(standard); i++)
        if (!wk_options_find(options, WK_SETTING_BACKEND, "", standard[i][0]) &&
            !wk_options_find(options, WK_SETTING_BACKEND, name, standard[i][0]))
            add_member(&json, standard[i][0], standard[i][1]);
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_BACKEND, at));)
        if (*at->group ? strcmp(at->group, name) == 0
                       : !wk_options_find(options, WK_SETTING_BACKEND, name, at->key))
            add_member(&json, at->key, at->value);
    wk_buf_add_text(&json, "}}");
    return wk_document_new(&json, out);
}

/* A backend takes the API's symbols from the global scope. A program that opened this library with
 * RTLD_LOCAL has not put them there. */
static void publish_api(void)
{
    Dl_info self;
    void *library = dladdr(entry_points, &self)
                        ? dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)
                        : NULL;
    if (library)
        dlclose(library);
}

static wk_error *open_backend(wk_backend *backend, const wk_options *options, const char *name,
                              const char *path)
{
    backend->name = strdup(name);
    backend->path = strdup(path);
    backend->folder = wk_strf("%.*s", (int)(wk_path_name(path) - path - 1), path);
    if (!backend->name || !backend->path || !backend->folder)
        return wk_error_no_memory();
    WK_TRY(make_config(options, name, &backend->config));

    publish_api();
    backend->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!backend->library)
        return wk_errorf(WK_NOT_FOUND, "unable to load shared library: %s", dlerror());
    for (size_t i = 0; i < WK_COUNT_OF(entry_points); i++) {
        void *function = dlsym(backend->library, entry_points[i].symbol);
        memcpy((char *)backend + entry_points[i].offset, &function, sizeof function);
    }
    if (!backend->execute) {
        backend->finalize = NULL;
        return wk_errorf(WK_NOT_FOUND,
                         "unable to find required entrypoint 'TRITONBACKEND_ModelInstanceExecute' "
                         "in shared library '%s'",
                         path);
    }

    if (backend->initialize)
        WK_TRY(wk_error_in(backend->initialize(backend)));
    if (!backend->get_attributes)
        return NULL;
    return wk_error_in(backend->get_attributes(backend, (TRITONBACKEND_BackendAttribute *)backend));
}

static wk_error *find_or_open(const wk_options *options, const char *name, const char *path,
                              wk_backend **out)
{
    wk_list_each (link, &backends) {
        *out = WK_CONTAINER_OF(link, wk_backend, link);
        if (strcmp((*out)->name, name) == 0 && strcmp((*out)->path, path) == 0)
            return NULL;
    }
    *out = NULL;
    wk_backend *backend = wk_zalloc(sizeof *backend);
    if (!backend)
        return wk_error_no_memory();
    wk_error *err = open_backend(backend, options, name, path);
    if (err) {
        backend_free(backend);
        return err;
    }
    wk_list_prepend(&backends, &backend->link);
    *out = backend;
    return NULL;
}

wk_error *wk_backend_get(const wk_options *options, const char *name, const char *path,
                         wk_backend **out)
{
    pthread_mutex_lock(&lock);
    wk_error *err = find_or_open(options, name, path, out);
    pthread_mutex_unlock(&lock);
    return err;
}

void wk_backends_hold(void)
{
    pthread_mutex_lock(&lock);
    holders++;
    pthread_mutex_unlock(&lock);
}

void wk_backends_release(void)
{
    pthread_mutex_lock(&lock);
    if (--holders == 0)
        for (wk_list *link; (link = wk_list_pop(&backends));)
            backend_free(WK_CONTAINER_OF(link, wk_backend, link));
    pthread_mutex_unlock(&lock);
}
