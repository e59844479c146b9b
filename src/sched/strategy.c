/* strategy.c: see strategy.h. */
#include "sched/strategy.h"

#include "base/file.h"
#include "model/backend.h"
#include "model/model.h"
#include "model/plugin.h"
#include "telemetry/log.h"

#include <dlfcn.h>

#define USUAL_FILE "batchstrategy.so"

struct wk_strategy {
    wk_model *model;
    void *library;
    bool is_initialized;
    TRITONBACKEND_Batcher *batcher;
    bool has_begun;
    void *batch;

    TRITONSERVER_Error *(*initialize)(TRITONBACKEND_Batcher **, wk_model *);
    TRITONSERVER_Error *(*finalize)(TRITONBACKEND_Batcher *);
    TRITONSERVER_Error *(*begin)(const TRITONBACKEND_Batcher *, void **);
    TRITONSERVER_Error *(*include)(TRITONBACKEND_Request *, void *, bool *);
    TRITONSERVER_Error *(*end)(void *);
};

static const wk_entry_point entry_points[] = {
    {"TRITONBACKEND_ModelBatcherInitialize", offsetof(wk_strategy, initialize)},
    {"TRITONBACKEND_ModelBatcherFinalize", offsetof(wk_strategy, finalize)},
    {"TRITONBACKEND_ModelBatchInitialize", offsetof(wk_strategy, begin)},
    {"TRITONBACKEND_ModelBatchIncludeRequest", offsetof(wk_strategy, include)},
    {"TRITONBACKEND_ModelBatchFinalize", offsetof(wk_strategy, end)},
};

/* Where both exist: whether the file, with every link followed, is under the folder. */
static bool resolves_inside(const char *file, const char *folder)
{
    char *real_file = realpath(file, NULL);
    char *real_folder = realpath(folder, NULL);
    bool is_inside = real_file && real_folder &&
                     wk_str_starts(wk_str_of(real_file), wk_str_of(real_folder)) &&
                     real_file[strlen(real_folder)] == '/';
    free(real_folder);
    free(real_file);
    return is_inside;
}

/* Triton reads a relative path from the working directory. The model's folder is tried first. */
static wk_error *find_named(const wk_model *model, const char *given, char **path)
{
    bool stays_inside = *given != '/' && !wk_path_climbs_out(given);
    if (stays_inside) {
        *path = wk_strf("%s/%s", model->folder, given);
        if (!*path || wk_path_exists(*path))
            return *path ? NULL : wk_error_no_memory();
        free(*path);
        *path = NULL;
    }
    if (!wk_path_exists(given))
        return wk_errorf(WK_NOT_FOUND,
                         "Batching library path not found: %s. %s is the path of a file in %s",
                         given, WK_STRATEGY_PARAMETER, model->folder);
    if (!resolves_inside(given, model->folder))
        return wk_errorf(WK_INVALID_ARG,
                         "Batching library path escapes model repository. Put '%s' in %s", given,
                         model->folder);
    *path = wk_strf("%s%s", *given == '/' ? "" : "./", given); /* or dlopen would search */
    return *path ? NULL : wk_error_no_memory();
}

static wk_error *find(const wk_model *model, char **path)
{
    const char *given = wk_model_parameter(model, WK_STRATEGY_PARAMETER);
    *path = NULL;
    return given ? find_named(model, given, path) : wk_backend_find_file(model, USUAL_FILE, path);
}

static wk_error *open_strategy(wk_strategy *strategy, const char *path)
{
    const char *model = strategy->model->info.name;
    WK_TRY(wk_plugin_open(path, &strategy->library));
    const char *missing = NULL;
    size_t found = wk_plugin_bind(strategy->library, entry_points, WK_COUNT_OF(entry_points),
                                  strategy, &missing);
    if (found == 0) {
        WK_LOG_WARNING("model '%s': %s has no effect: it defines no custom batching function",
                       model, path);
        return NULL;
    }
    if (missing)
        return wk_errorf(WK_INVALID_ARG,
                         "%s does not define all required custom batching functions for model %s: "
                         "it lacks %s",
                         path, model, missing);
    WK_LOG_INFO("Loading custom batching strategy library %s for model %s", path, model);
    wk_error *err = wk_error_in(strategy->initialize(&strategy->batcher, strategy->model));
    strategy->is_initialized = !err;
    return wk_error_append(err, " (from the batching strategy %s)", path);
}

wk_error *wk_strategy_new(wk_model *model, wk_strategy **out)
{
    *out = NULL;
    char *path;
    WK_TRY(find(model, &path));
    if (!path)
        return NULL;
    wk_strategy *strategy = wk_zalloc(sizeof *strategy);
    if (strategy)
        strategy->model = model;
    wk_error *err = strategy ? open_strategy(strategy, path) : wk_error_no_memory();
    free(path);
    if (strategy && strategy->is_initialized)
        *out = strategy;
    else
        wk_strategy_free(strategy);
    return err;
}

static bool succeeded(const wk_strategy *strategy, const char *what, TRITONSERVER_Error *result)
{
    wk_error *err = wk_error_in(result);
    if (!err)
        return true;
    WK_LOG_ERROR("Custom batching %s function failed for model %s: %s", what,
                 strategy->model->info.name, err->message);
    wk_error_free(err);
    return false;
}

void wk_strategy_free(wk_strategy *strategy)
{
    if (!strategy)
        return;
    if (strategy->is_initialized)
        succeeded(strategy, "batcher finalization", strategy->finalize(strategy->batcher));
    if (strategy->library)
        dlclose(strategy->library);
    free(strategy);
}

void wk_strategy_begin(wk_strategy *strategy)
{
    strategy->batch = NULL;
    strategy->has_begun =
        succeeded(strategy, "initialization", strategy->begin(strategy->batcher, &strategy->batch));
}

bool wk_strategy_admits(wk_strategy *strategy, wk_request *request)
{
    bool admits = false;
    return strategy->has_begun &&
           succeeded(
               strategy, "include",
               strategy->include((TRITONBACKEND_Request *)request, strategy->batch, &admits)) &&
           admits;
}

void wk_strategy_end(wk_strategy *strategy)
{
    if (strategy->batch) /* as in Triton, a library that keeps nothing is not called */
        succeeded(strategy, "finalization", strategy->end(strategy->batch));
}
