/* backend.c: the entry points of the hugectr backend, which serves HugeCTR's exports on a CPU.
 * A model has the tables and the dense network, and an instance has only scratch memory. */
#include "hugectr/execute.h"
#include "onnxruntime/opener.h"

typedef struct {
    wk_ort_opener opener;
    json_t *settings;
} backend_state;

/* The oldest release has no ps.json: a setting with a model's name gives that model's network. */
static bool is_own_setting(const char *key, const char *value)
{
    return strcmp(key, "ps") == 0 || wk_str_starts(wk_str_of(key), WK_STR(WK_ORT_BORROWED)) ||
           wk_str_ends(wk_str_of(value), WK_STR(".json"));
}

static const wk_setting setting_table[] = {
    WK_ORT_SETTING_ROWS(WK_ORT_BORROWED),
    {.is_own = is_own_setting},
};

static void free_backend(backend_state *state)
{
    wk_ort_opener_fini(&state->opener);
    json_decref(state->settings);
    free(state);
}

static wk_error *init_backend(TRITONBACKEND_Backend *backend)
{
    backend_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_ort_opener_init(&state->opener);
    wk_error *err = wk_settings_of_backend(backend, setting_table, state, &state->settings);
    if (!err)
        err = wk_from_host(TRITONBACKEND_BackendSetState(backend, state));
    if (err)
        free_backend(state);
    return err;
}

static wk_error *load_model(wk_ctr_model *model, wk_hosted_model *hosted)
{
    TRITONBACKEND_Backend *backend = NULL;
    backend_state *shared = NULL;
    const wk_ort_engine *engine = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(hosted->handle, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendState(backend, (void **)&shared));
    WK_TRY(wk_ort_opener_get(&shared->opener, hosted, &engine));
    return wk_ctr_model_init(model, hosted, engine, json_object_get(shared->settings, "cmdline"));
}

/* The finalizer runs also after a failure here, and frees the state. */
static wk_error *init_model(TRITONBACKEND_Model *handle)
{
    wk_ctr_model *model = wk_zalloc(sizeof *model);
    if (!model)
        return wk_error_no_memory();
    wk_error *err = wk_from_host(TRITONBACKEND_ModelSetState(handle, model));
    if (err) {
        free(model);
        return err;
    }
    wk_hosted_model hosted = {0};
    err = wk_hosted_model_init(&hosted, handle);
    if (!err)
        err = load_model(model, &hosted);
    wk_hosted_model_fini(&hosted);
    return err;
}

static wk_error *init_instance(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *handle = NULL;
    wk_ctr_model *model = NULL;
    wk_ctr_executor *executor = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    WK_TRY_HOST(TRITONBACKEND_ModelState(handle, (void **)&model));
    WK_TRY(wk_ctr_executor_new(instance, model, &executor));
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceSetState(instance, executor));
    if (err)
        wk_ctr_executor_free(executor);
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
    wk_ctr_executor *executor = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&executor);
    if (!error)
        wk_ctr_execute(executor, requests, request_count);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    wk_ctr_executor *executor = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&executor);
    wk_ctr_executor_free(executor);
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    wk_ctr_model *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelState(model, (void **)&state);
    if (state) {
        wk_ctr_model_fini(state);
        free(state);
    }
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
