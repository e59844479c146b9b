/* backend.c: the entry points of the NVTabular backend. A model has the plan, and an instance only
 * scratch memory. A load that fails as unsupported makes whelk turn to the Python backend. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "kit/settings.h"
#include "nvtabular/cache.h"
#include "nvtabular/compile.h"
#include "nvtabular/runner.h"
#include "nvtabular/stock.h"
#include "python/host/program.h"

#include <inttypes.h>

typedef struct {
    wk_py_settings python; /* all but the interpreters are for models that fall back */
    const char *cache_setting;
    json_t *json;
    char *cache_folder;
} backend_state;

typedef struct {
    wk_nvt_plan plan;
    bool has_batch_dimension;
} model_state;

static const wk_setting setting_table[] = {
    WK_PY_SETTING_ROWS,
    {.name = "cache-directory",
     .kind = WK_SETTING_TEXT,
     .offset = offsetof(backend_state, cache_setting)},
    {0},
};

static void free_backend(backend_state *state)
{
    json_decref(state->json);
    free(state->cache_folder);
    free(state);
}

static wk_error *init_backend(TRITONBACKEND_Backend *backend)
{
    backend_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = wk_settings_of_backend(backend, setting_table, state, &state->json);
    if (!err) {
        state->cache_folder = wk_nvt_cache_folder(state->cache_setting);
        err = wk_from_host(TRITONBACKEND_BackendSetState(backend, state));
    }
    if (err)
        free_backend(state);
    return err;
}

static wk_error *find_compiler(TRITONBACKEND_Model *handle, wk_nvt_compiler *compiler)
{
    TRITONBACKEND_Backend *backend = NULL;
    TRITONBACKEND_ArtifactType artifact_type;
    backend_state *shared = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(handle, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendState(backend, (void **)&shared));
    compiler->cache_folder = shared->cache_folder;
    compiler->interpreters = shared->python.interpreters;
    return wk_from_host(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &compiler->folder));
}

static wk_error *get_plan(const wk_hosted_model *model, wk_nvt_plan *plan)
{
    wk_nvt_compiler compiler = {0};
    WK_TRY(find_compiler(model->handle, &compiler));
    char *folder = WHELK_ModelVersionFolder ? strdup(WHELK_ModelVersionFolder(model->handle))
                                            : wk_strf("%s/%" PRIu64, model->folder, model->version);
    char *workflow = folder ? wk_strf("%s/workflow", folder) : NULL;
    wk_error *err = workflow ? wk_nvt_check_stock(model, folder) : wk_error_no_memory();
    if (!err)
        err = wk_nvt_compile(&compiler, model, workflow, plan);
    free(workflow);
    free(folder);
    return err;
}

static wk_error *load_model(model_state *state, const wk_hosted_model *model)
{
    WK_TRY(get_plan(model, &state->plan));
    state->has_batch_dimension = wk_json_number(model->config, "max_batch_size") > 0;
    for (size_t i = 0; i < json_array_size(state->plan.notes); i++) {
        const char *note = json_string_value(json_array_get(state->plan.notes, i));
        WK_HOST_LOG(WARN, "model '%s': %s", model->name, note ? note : "");
    }
    if (WHELK_ModelSetEngine)
        WK_TRY_HOST(WHELK_ModelSetEngine(model->handle, "compiled NVTabular workflow"));
    return WHELK_ModelAllowAnyThread ? wk_from_host(WHELK_ModelAllowAnyThread(model->handle))
                                     : NULL;
}

/* The finalizer runs also after a failure here, and frees the state. */
static wk_error *init_model(TRITONBACKEND_Model *handle)
{
    model_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = wk_from_host(TRITONBACKEND_ModelSetState(handle, state));
    if (err) {
        free(state);
        return err;
    }
    wk_hosted_model model = {0};
    err = wk_hosted_model_init(&model, handle);
    if (!err)
        err = load_model(state, &model);
    wk_hosted_model_fini(&model);
    return err;
}

static wk_error *init_instance(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *handle = NULL;
    model_state *model = NULL;
    wk_nvt_runner *runner = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    WK_TRY_HOST(TRITONBACKEND_ModelState(handle, (void **)&model));
    WK_TRY(wk_nvt_runner_new(instance, &model->plan, model->has_batch_dimension, &runner));
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceSetState(instance, runner));
    if (err)
        wk_nvt_runner_free(runner);
    return err;
}

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    return wk_to_host(init_backend(backend));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model *model)
{
    return wk_to_host(init_model(model));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance *instance)
{
    return wk_to_host(init_instance(instance));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    wk_nvt_runner *runner = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&runner);
    if (!error)
        wk_nvt_runner_execute(runner, requests, request_count);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    wk_nvt_runner *runner = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&runner);
    wk_nvt_runner_free(runner);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    model_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelState(model, (void **)&state);
    if (state)
        wk_nvt_plan_fini(&state->plan);
    free(state);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    backend_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_BackendState(backend, (void **)&state);
    if (state)
        free_backend(state);
    return error;
}
