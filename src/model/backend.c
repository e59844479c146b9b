/* backend.c: opens, initializes and closes backend libraries. */
#include "model/backend.h"

#include "base/buf.h"
#include "model/document.h"
#include "model/plugin.h"
#include "telemetry/log.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

/* No backend's code runs under the lock. Whoever needs one that is changing waits for `changed`, so
 * its Initialize and Finalize never overlap. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static wk_list backends = {&backends, &backends}; /* lock */
static size_t holders;                            /* lock */

static const wk_entry_point entry_points[] = {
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
    wk_document_free(backend->config);
    free(backend->folder);
    free(backend->path);
    free(backend->name);
    free(backend);
}

static struct timespec modified(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mtim : (struct timespec){0};
}

static wk_backend *backend_new(const wk_options *options, const char *name,
                               const wk_backend_place *place)
{
    wk_backend *backend = wk_zalloc(sizeof *backend);
    if (!backend)
        return NULL;
    backend->name = strdup(name);
    backend->path = strdup(place->library);
    backend->folder = strdup(place->folder);
    backend->modified = modified(place->library);
    backend->is_python_based = place->is_python_based;
    char *home = wk_strf("%s/%s", options->backend_folder, name);
    bool is_whole = backend->name && backend->path && backend->folder && home;
    backend->is_installed =
        is_whole && strcmp(backend->folder, home) == 0 &&
        wk_str_starts(wk_str_of(backend->path), wk_str_of(options->backend_folder));
    free(home);
    if (is_whole)
        return backend;
    backend_free(backend);
    return NULL;
}

/* Under the lock, which it drops meanwhile. */
static void close_backend(wk_backend *backend)
{
    backend->is_changing = true;
    pthread_mutex_unlock(&lock);
    if (backend->finalize)
        WK_LOG_FAILURE(wk_error_in(backend->finalize(backend)), "failed finalizing backend");
    if (backend->library)
        dlclose(backend->library);
    pthread_mutex_lock(&lock);
    wk_list_remove(&backend->link);
    pthread_cond_broadcast(&changed);
    backend_free(backend);
}

static void add_member(wk_buf *json, const char *key, const char *value)
{
    if (!wk_str_ends(wk_buf_str(json), WK_STR("{")))
        wk_buf_add_char(json, ',');
    wk_buf_add_json_string(json, wk_str_of(key));
    wk_buf_add_char(json, ':');
    wk_buf_add_json_string(json, wk_str_of(value));
}

/* The group whose setting of this key holds for the backend, or NULL. Its own settings override
 * those of the python backend that runs it, and those override the ones for all backends. */
static const char *deciding_group(const wk_options *options, const wk_backend *backend,
                                  const char *key)
{
    const char *groups[] = {backend->name, backend->is_python_based ? WK_PYTHON_BACKEND : "", ""};
    for (size_t i = 0; i < WK_COUNT_OF(groups); i++)
        if (wk_options_find(options, WK_SETTING_BACKEND, groups[i], key))
            return groups[i];
    return NULL;
}

/* A process has one copy of an engine, so backends that share one must open it alike. */
static void add_engine_settings(wk_buf *json, const wk_options *options, const char *owner)
{
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_BACKEND, at));) {
        bool is_overridden = wk_options_find(options, WK_SETTING_BACKEND, owner, at->key);
        if (strcmp(at->group, is_overridden ? owner : "") != 0)
            continue;
        char *key = wk_strf("%s.%s", owner, at->key);
        json->failed |= !key;
        if (key)
            add_member(json, key, at->value);
        free(key);
    }
}

static wk_error *make_config(const wk_options *options, wk_backend *backend)
{
    /* Without %f, which follows an embedding program's locale. */
    char capability[32];
    unsigned long millionths = (unsigned long)(options->min_compute_capability * 1e6 + 0.5);
    (void)snprintf(capability, sizeof capability, "%lu.%06lu", millionths / 1000000,
                   millionths % 1000000);
    const char *const standard[][2] = {
        {"auto-complete-config", options->auto_complete ? "true" : "false"},
        {"backend-directory", options->backend_folder},
        {"min-compute-capability", capability},
        {"default-max-batch-size", "4"},
    };
    wk_buf json = {0};
    wk_buf_add_text(&json, "{\"cmdline\":{");
    for (size_t i = 0; i < WK_COUNT_OF(standard); i++)
        if (!deciding_group(options, backend, standard[i][0]))
            add_member(&json, standard[i][0], standard[i][1]);
    for (const wk_setting *at = NULL; (at = wk_options_next(options, WK_SETTING_BACKEND, at));) {
        const char *group = deciding_group(options, backend, at->key);
        if (group && strcmp(group, at->group) == 0)
            add_member(&json, at->key, at->value);
    }
    const char *(*shares_engine_with)(void) = NULL;
    void *symbol = dlsym(backend->library, "WHELKBACKEND_SharesEngineWith");
    memcpy(&shares_engine_with, &symbol, sizeof symbol);
    if (shares_engine_with)
        add_engine_settings(&json, options, shares_engine_with());
    wk_buf_add_text(&json, "}}");
    return wk_document_new(&json, &backend->config);
}

static wk_error *open_backend(wk_backend *backend, const wk_options *options)
{
    WK_TRY(wk_plugin_open(backend->path, &backend->library));
    WK_TRY(make_config(options, backend));
    wk_plugin_bind(backend->library, entry_points, WK_COUNT_OF(entry_points), backend, NULL);
    if (!backend->execute) {
        backend->finalize = NULL;
        return wk_errorf(WK_NOT_FOUND,
                         "unable to find required entrypoint 'TRITONBACKEND_ModelInstanceExecute' "
                         "in shared library '%s'",
                         backend->path);
    }

    if (backend->initialize)
        WK_TRY(wk_error_in(backend->initialize(backend)));
    if (!backend->get_attributes)
        return NULL;
    return wk_error_in(backend->get_attributes(backend, (TRITONBACKEND_BackendAttribute *)backend));
}

static wk_backend *find(const char *name, const wk_backend_place *place)
{
    wk_list_each (link, &backends) {
        wk_backend *backend = WK_CONTAINER_OF(link, wk_backend, link);
        if (strcmp(backend->name, name) == 0 && strcmp(backend->path, place->library) == 0 &&
            strcmp(backend->folder, place->folder) == 0)
            return backend;
    }
    return NULL;
}

/* Under the lock, which it drops meanwhile. */
static wk_error *add_backend(const wk_options *options, const char *name,
                             const wk_backend_place *place, wk_backend **out)
{
    wk_backend *backend = backend_new(options, name, place);
    if (!backend)
        return wk_error_no_memory();
    backend->is_changing = true;
    wk_list_prepend(&backends, &backend->link);
    pthread_mutex_unlock(&lock);
    wk_error *err = open_backend(backend, options);
    pthread_mutex_lock(&lock);
    if (err) {
        close_backend(backend);
        return err;
    }
    backend->is_changing = false;
    pthread_cond_broadcast(&changed);
    *out = backend;
    return NULL;
}

static void warn_if_stale(const wk_backend *backend)
{
    struct timespec now = modified(backend->path);
    if (now.tv_sec != backend->modified.tv_sec || now.tv_nsec != backend->modified.tv_nsec)
        WK_LOG_WARNING("%s has changed, but the library that was opened before is still in use: %s",
                       backend->path,
                       backend->is_installed ? "restart the server to use the new one"
                                             : "unload its models first to use the new one");
}

wk_error *wk_backend_get(const wk_options *options, const char *name, const wk_backend_place *place,
                         wk_backend **out)
{
    pthread_mutex_lock(&lock);
    while ((*out = find(name, place)) && (*out)->is_changing)
        pthread_cond_wait(&changed, &lock);
    wk_error *err = *out ? NULL : add_backend(options, name, place, out);
    if (*out)
        (*out)->model_count++;
    pthread_mutex_unlock(&lock);
    if (*out)
        warn_if_stale(*out);
    return err;
}

void wk_backend_put(wk_backend *backend)
{
    if (!backend)
        return;
    pthread_mutex_lock(&lock);
    if (--backend->model_count == 0 && !backend->is_installed)
        close_backend(backend);
    pthread_mutex_unlock(&lock);
}

void wk_backends_hold(void)
{
    pthread_mutex_lock(&lock);
    /* Backends trim the heap after their loads, side by side. Under a preloaded allocator or a
     * sanitizer, the first trim is what sets up glibc's own, and two at once crash. This one
     * gives nothing back: the program may have prepared the heap for its loads. */
    if (holders++ == 0)
        malloc_trim(SIZE_MAX / 2);
    pthread_mutex_unlock(&lock);
}

/* A server that starts meanwhile keeps the rest open. */
void wk_backends_release(void)
{
    pthread_mutex_lock(&lock);
    holders--;
    while (holders == 0 && !wk_list_empty(&backends)) {
        wk_backend *latest = WK_CONTAINER_OF(backends.next, wk_backend, link);
        if (latest->is_changing)
            pthread_cond_wait(&changed, &lock);
        else
            close_backend(latest);
    }
    pthread_mutex_unlock(&lock);
}
