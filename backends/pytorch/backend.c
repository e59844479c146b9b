/* backend.c: the entry points of the PyTorch backend. The kit joins requests and divides outputs
 * here, in the server. PyTorch itself runs in a Python worker, one for each instance. */
#include "base/file.h"
#include "pytorch/runner.h"
#include "pytorch/survey.h"

#include <limits.h>
#include <stdatomic.h>

typedef struct {
    wk_py_settings settings;
    int default_max_batch_size;
    json_t *json;
    char *file; /* what the workers run */
} backend_state;

typedef struct {
    wk_py_program program;
    wk_signature signature;
    bool has_sequences;
    wk_py_crew crew;
    _Atomic(wk_py_worker *) spare; /* the worker that the load began with, for the first instance */
} model_state;

typedef struct {
    wk_py_supervisor *supervisor;
    wk_torch_runner *runner;
    wk_batch *batch;
} instance_state;

static const wk_setting setting_table[] = {
    WK_PY_SETTING_ROWS,
    {.name = "default-max-batch-size",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(backend_state, default_max_batch_size),
     .min = -1,
     .max = INT_MAX},
    {0},
};

static void free_backend(backend_state *state)
{
    json_decref(state->json);
    free(state->file);
    free(state);
}

static wk_error *read_backend(TRITONBACKEND_Backend *backend, backend_state *state)
{
    TRITONBACKEND_ArtifactType artifact_type;
    const char *folder = NULL;
    state->settings = WK_PY_DEFAULT_SETTINGS;
    WK_TRY(wk_settings_of_backend(backend, setting_table, state, &state->json));
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &folder));
    state->file = wk_strf("%s/worker_model.py", folder);
    if (!state->file)
        return wk_error_no_memory();
    if (wk_path_is_absent(state->file))
        return wk_errorf(WK_NOT_FOUND,
                         "'%s' is missing. Copy or link whelk's whole backends/pytorch",
                         state->file);
    return NULL;
}

static wk_error *init_backend(TRITONBACKEND_Backend *backend)
{
    backend_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = read_backend(backend, state);
    if (!err)
        err = wk_from_host(TRITONBACKEND_BackendSetState(backend, state));
    if (err)
        free_backend(state);
    return err;
}

static wk_error *make_program(model_state *state, const backend_state *shared,
                              const wk_hosted_model *model)
{
    bool is_exported = strcmp(wk_json_text(model->config, "platform"), "torch_aoti") == 0;
    char *file = NULL;
    WK_TRY(wk_hosted_model_file(model, is_exported ? "model.pt2" : "model.pt", &file));
    wk_error *err =
        wk_py_program_init(&state->program, &shared->settings, model, shared->file, file);
    free(file);
    return err;
}

static wk_error *load_model(model_state *state, wk_hosted_model *model)
{
    TRITONBACKEND_Backend *backend = NULL;
    backend_state *shared = NULL;
    wk_py_worker *worker = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model->handle, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendState(backend, (void **)&shared));
    WK_TRY(make_program(state, shared, model));
    WK_TRY(wk_py_worker_new(&state->program, &worker));
    state->spare = worker;
    WK_TRY(wk_torch_survey(worker, model, shared->default_max_batch_size));
    state->has_sequences = json_object_get(model->config, "sequence_batching");
    return wk_signature_init(&state->signature, model->name, model->config);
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
    wk_py_crew_init(&state->crew);
    wk_hosted_model model = {0};
    err = wk_hosted_model_init(&model, handle);
    if (!err)
        err = load_model(state, &model);
    wk_hosted_model_fini(&model);
    return err;
}

/* The finalizer runs also after a failure here, and frees the state. */
static wk_error *init_instance(TRITONBACKEND_ModelInstance *instance)
{
    TRITONBACKEND_Model *handle = NULL;
    model_state *model = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceModel(instance, &handle));
    WK_TRY_HOST(TRITONBACKEND_ModelState(handle, (void **)&model));
    instance_state *state = wk_zalloc(sizeof *state);
    if (!state)
        return wk_error_no_memory();
    wk_error *err = wk_from_host(TRITONBACKEND_ModelInstanceSetState(instance, state));
    if (err) {
        free(state);
        return err;
    }
    WK_TRY(wk_py_supervisor_new(&model->program, instance, atomic_exchange(&model->spare, NULL),
                                &state->supervisor));
    if (!model->has_sequences)
        wk_py_supervisor_join(state->supervisor, &model->crew);
    WK_TRY(wk_torch_runner_new(state->supervisor, &model->signature, &state->runner));
    const wk_engine_calls *calls =
        model->has_sequences ? &wk_torch_sequence_runner_calls : &wk_torch_runner_calls;
    return wk_batch_new(instance, &model->signature, calls, state->runner, &state->batch);
}

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    return wk_to_host(init_backend(backend));
}

TRITONSERVER_Error *TRITONBACKEND_GetBackendAttribute(TRITONBACKEND_Backend *backend,
                                                      TRITONBACKEND_BackendAttribute *attributes)
{
    (void)backend;
    return TRITONBACKEND_BackendAttributeSetParallelModelInstanceLoading(attributes, true);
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

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReady(TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    return error ? error : wk_to_host(wk_py_supervisor_check_ready(state->supervisor));
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    if (state) {
        wk_batch_free(state->batch);
        wk_torch_runner_free(state->runner);
        wk_py_supervisor_free(state->supervisor);
        free(state);
    }
    return error;
}

TRITONSERVER_Error *TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model *model)
{
    model_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelState(model, (void **)&state);
    if (state) {
        wk_py_worker_free(state->spare);
        wk_py_program_fini(&state->program);
        wk_py_crew_fini(&state->crew);
        wk_signature_fini(&state->signature);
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
