/* backend.c: the entry points of the NVTabular backend. A model has the plan, and an instance only
 * scratch memory. A load that fails as unsupported makes whelk turn to the Python backend. */
#include "kit/entry/entry.h"
#include "kit/settings.h"
#include "nvtabular/cache.h"
#include "nvtabular/compile.h"
#include "nvtabular/runner.h"
#include "nvtabular/stock.h"
#include "python/host/program.h"

typedef struct {
    wk_py_settings python; /* all but the interpreters are for models that fall back */
    const char *cache_setting;
    json_t *json;
    char *cache_folder;
    const char *folder; /* the backend's own, borrowed from the server */
} backend_state;

typedef struct {
    wk_nvt_plan plan;
    bool has_batch_dimension;
} model_state;

typedef struct {
    wk_nvt_runner *runner;
} instance_state;

static const wk_setting setting_table[] = {
    WK_PY_SETTING_ROWS,
    {.name = "cache-directory",
     .kind = WK_SETTING_TEXT,
     .offset = offsetof(backend_state, cache_setting)},
    {0},
};

static wk_error *init_backend(void *memory, TRITONBACKEND_Backend *handle)
{
    backend_state *state = memory;
    TRITONBACKEND_ArtifactType artifact_type;
    WK_TRY(wk_settings_of_backend(handle, setting_table, state, &state->json));
    state->cache_folder = wk_nvt_cache_folder(state->cache_setting);
    return wk_from_host(TRITONBACKEND_BackendArtifacts(handle, &artifact_type, &state->folder));
}

static void fini_backend(void *memory)
{
    backend_state *state = memory;
    json_decref(state->json);
    free(state->cache_folder);
}

static wk_error *get_plan(const backend_state *shared, const wk_hosted_model *model,
                          wk_nvt_plan *plan)
{
    const wk_nvt_compiler compiler = {.folder = shared->folder,
                                      .cache_folder = shared->cache_folder,
                                      .interpreters = shared->python.interpreters};
    WK_TRY(wk_nvt_check_stock(model, model->version_folder));
    char *workflow = wk_strf("%s/workflow", model->version_folder);
    if (!workflow)
        return wk_error_no_memory();
    wk_error *err = wk_nvt_compile(&compiler, model, workflow, plan);
    free(workflow);
    return err;
}

static wk_error *init_model(void *memory, void *shared, wk_hosted_model *model)
{
    model_state *state = memory;
    WK_TRY(get_plan(shared, model, &state->plan));
    state->has_batch_dimension = wk_json_number(model->config, "max_batch_size") > 0;
    for (size_t i = 0; i < json_array_size(state->plan.notes); i++) {
        const char *note = json_string_value(json_array_get(state->plan.notes, i));
        WK_HOST_LOG(WARN, "model '%s': %s", model->name, note ? note : "");
    }
    WK_TRY(wk_hosted_model_set_engine(model, "compiled NVTabular workflow"));
    return wk_hosted_model_allow_any_thread(model);
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_nvt_plan_fini(&state->plan);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    instance_state *state = memory;
    model_state *model = shared;
    return wk_nvt_runner_new(handle, &model->plan, model->has_batch_dimension, &state->runner);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_nvt_runner_free(state->runner);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    const instance_state *state = memory;
    wk_nvt_runner_execute(state->runner, requests, count);
    return NULL;
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(backend_state),
    .init_backend = init_backend,
    .fini_backend = fini_backend,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .has_light_instances = true,
};
