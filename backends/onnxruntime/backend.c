/* backend.c: the entry points of the ONNX Runtime backend.
 * The backend has the engine, a model has the session, and an instance has only scratch memory. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "onnxruntime/opener.h"
#include "onnxruntime/runner.h"

#include <limits.h>

typedef struct {
    wk_ort_opener opener;
    json_t *settings;
    int default_max_batch_size;
} backend_state;

typedef struct {
    wk_ort_session session;
    wk_signature signature;
} model_state;

typedef struct {
    wk_ort_runner *runner;
    wk_batch *batch;
} instance_state;

static const wk_setting setting_table[] = {
    WK_ORT_SETTING_ROWS(""),
    {.name = "default-max-batch-size",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(backend_state, default_max_batch_size),
     .min = -1,
     .max = INT_MAX},
    {0},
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

static wk_error *load_model(model_state *state, wk_hosted_model *model, wk_graph *graph)
{
    TRITONBACKEND_Backend *backend = NULL;
    backend_state *shared = NULL;
    const wk_ort_engine *engine = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model->handle, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendState(backend, (void **)&shared));
    WK_TRY(wk_ort_opener_get(&shared->opener, model, &engine));

    WK_TRY(wk_ort_session_init(&state->session, engine, model));
    WK_TRY(wk_ort_session_describe(&state->session, graph));
    WK_TRY(wk_graph_complete(graph, model, shared->default_max_batch_size));
    WK_TRY(wk_signature_init(&state->signature, model->name, model->config));
    WK_TRY(wk_graph_check(graph, &state->signature));
    /* Past runs say nothing of the next one of a model that loops, and it could stall a caller. */
    if (!WHELK_ModelAllowAnyThread || !state->session.runs_straight)
        return NULL;
    return wk_from_host(WHELK_ModelAllowAnyThread(model->handle));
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
    wk_graph graph = {0};
    err = wk_hosted_model_init(&model, handle);
    if (!err)
        err = load_model(state, &model, &graph);
    wk_arena_fini(&graph.arena);
    wk_hosted_model_fini(&model);
    return err;
}

/* The finalizer runs also after a failure here, and frees the state. */
static wk_error *init_instance(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *handle = NULL;
    model_state *model = NULL;
    TRITONSERVER_InstanceGroupKind kind = TRITONSERVER_INSTANCEGROUPKIND_CPU;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    WK_TRY_HOST(TRITONBACKEND_ModelState(handle, (void **)&model));
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(instance, &kind));
    if (kind == TRITONSERVER_INSTANCEGROUPKIND_GPU)
        WK_HOST_LOG(WARN, "model '%s': KIND_GPU has no effect; this backend runs on the CPU",
                    model->signature.model);

    instance_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceSetState(instance, state));
    if (err) {
        free(state);
        return err;
    }
    WK_TRY(wk_ort_runner_new(&model->session, &model->signature, &state->runner));
    return wk_batch_new(instance, &model->signature, &wk_ort_runner_calls, state->runner,
                        &state->batch);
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
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    return error ? error : wk_to_host(wk_batch_execute(state->batch, requests, request_count));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    if (state) {
        wk_batch_free(state->batch);
        wk_ort_runner_free(state->runner);
        free(state);
    }
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    model_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelState(model, (void **)&state);
    if (state) {
        wk_signature_fini(&state->signature);
        wk_ort_session_fini(&state->session);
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
