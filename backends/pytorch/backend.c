/* backend.c: the entry points of the PyTorch backend. The kit joins requests and divides outputs
 * here, in the server. PyTorch itself runs in a Python worker, one for each instance. */
#include "base/file.h"
#include "kit/entry/entry.h"
#include "python/host/staff.h"
#include "pytorch/runner.h"
#include "pytorch/survey.h"

#include <limits.h>

typedef struct {
    wk_py_settings settings;
    int default_max_batch_size;
    json_t *json;
    char *file; /* what the workers run */
} backend_state;

typedef struct {
    wk_py_staff staff;
    wk_signature signature;
    bool has_sequences;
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

static void fini_backend(void *memory)
{
    backend_state *state = memory;
    json_decref(state->json);
    free(state->file);
}

static wk_error *init_backend(void *memory, TRITONBACKEND_Backend *backend)
{
    backend_state *state = memory;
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

static wk_error *make_program(model_state *state, const backend_state *shared,
                              const wk_hosted_model *model)
{
    bool is_exported = strcmp(wk_json_text(model->config, "platform"), "torch_aoti") == 0;
    char *file = NULL;
    WK_TRY(wk_hosted_model_file(model, is_exported ? "model.pt2" : "model.pt", &file));
    wk_error *err =
        wk_py_program_init(&state->staff.program, &shared->settings, model, shared->file, file);
    free(file);
    return err;
}

static wk_error *init_model(void *memory, void *backend, wk_hosted_model *model)
{
    model_state *state = memory;
    const backend_state *shared = backend;
    wk_py_worker *worker = NULL;
    wk_py_staff_init(&state->staff);
    WK_TRY(make_program(state, shared, model));
    WK_TRY(wk_py_staff_start(&state->staff, &worker));
    WK_TRY(wk_torch_survey(worker, model, shared->default_max_batch_size));
    state->has_sequences = json_object_get(model->config, "sequence_batching");
    return wk_signature_init(&state->signature, model->name, model->config);
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_py_staff_fini(&state->staff);
    wk_signature_fini(&state->signature);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = memory;
    model_state *model = shared;
    WK_TRY(wk_py_staff_add_instance(&model->staff, instance, model->has_sequences,
                                    &state->supervisor));
    WK_TRY(wk_torch_runner_new(state->supervisor, &model->signature, &state->runner));
    const wk_engine_calls *calls =
        model->has_sequences ? &wk_torch_sequence_runner_calls : &wk_torch_runner_calls;
    return wk_batch_new(instance, &model->signature, calls, state->runner, &state->batch);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_batch_free(state->batch);
    wk_torch_runner_free(state->runner);
    wk_py_supervisor_free(state->supervisor);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    const instance_state *state = memory;
    return wk_batch_execute(state->batch, requests, count);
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
    .loads_instances_at_once = true,
    .uses_gpus = true,
};

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReady(TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    return error ? error : wk_to_host(wk_py_supervisor_check_ready(state->supervisor));
}
