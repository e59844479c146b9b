/* backend.c: the entry points of the Python backend, and of every backend that is a model.py.
 * A model has the program, and each instance a worker that runs it. */
#include "base/file.h"
#include "kit/entry/entry.h"
#include "python/execute.h"
#include "python/host/staff.h"

#define USUAL_FILE "model.py"

typedef struct {
    wk_py_settings settings;
    const char *unneeded;   /* receives each setting of that kind */
    const char *plan_cache; /* unused here: the nvtabular backend's library reads it */
    json_t *json;
    char *file; /* the backend's own model.py; NULL for `python` itself */
} backend_state;

typedef struct {
    wk_py_staff staff;
    bool has_batch_dimension;
    bool has_sequences;
    bool may_reschedule;
} model_state;

typedef wk_py_executor instance_state;

#define UNNEEDED(key)                                                                              \
    {                                                                                              \
        .name = (key), .offset = offsetof(backend_state, unneeded)                                 \
    }

/* The first row is only for the models that the nvtabular backend leaves to Python. */
static const wk_setting setting_table[] = {
    {.name = "cache-directory", .offset = offsetof(backend_state, plan_cache)},
    WK_PY_SETTING_ROWS,
    UNNEEDED("shm-default-byte-size"),
    UNNEEDED("shm-growth-byte-size"),
    UNNEEDED("shm-region-prefix-name"),
    UNNEEDED("shm_message_queue_size"),
    {0},
};

static void note_unneeded(const backend_state *state, const char *backend)
{
    const json_t *given = json_object_get(state->json, "cmdline");
    for (const wk_setting *row = setting_table; row->name; row++)
        if (row->offset == offsetof(backend_state, unneeded) && json_object_get(given, row->name))
            WK_HOST_LOG(WARN,
                        "backend '%s': setting '%s' has no effect: workers share anonymous memory "
                        "that grows as needed, with no queue and no file in /dev/shm",
                        backend, row->name);
}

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
    const char *name = NULL;
    const char *folder = NULL;
    state->settings = WK_PY_DEFAULT_SETTINGS;
    WK_TRY_HOST(TRITONBACKEND_BackendName(backend, &name));
    const wk_setting *table = strcmp(name, "nvtabular") == 0 ? setting_table : setting_table + 1;
    WK_TRY(wk_settings_of_backend(backend, table, state, &state->json));
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &folder));
    note_unneeded(state, name);
    if (strcmp(name, "python") == 0)
        return NULL;
    state->file = wk_strf("%s/" USUAL_FILE, folder);
    return state->file ? NULL : wk_error_no_memory();
}

/* All other parameters are the model's own to read. */
static wk_error *check_parameters(const wk_hosted_model *model)
{
    const json_t *given = json_object_get(json_object_get(model->config, "parameters"),
                                          "FORCE_CPU_ONLY_INPUT_TENSORS");
    const char *value = wk_json_text(given, "string_value");
    if (!given || strcmp(value, "yes") == 0)
        return NULL;
    if (strcmp(value, "no") != 0)
        return wk_errorf(
            WK_UNSUPPORTED,
            "Incorrect value for FORCE_CPU_ONLY_INPUT_TENSORS: %s'. Expected yes or no", value);
    WK_HOST_LOG(WARN,
                "model '%s': FORCE_CPU_ONLY_INPUT_TENSORS=no has no effect: inputs are always in "
                "the CPU's memory",
                model->name);
    return NULL;
}

static wk_error *make_program(model_state *state, const backend_state *shared,
                              const wk_hosted_model *model)
{
    const char *name = wk_json_text(model->config, "default_model_filename");
    name = *name ? name : USUAL_FILE;
    char *file = wk_strf("%s/%s", model->version_folder, name);
    if (!file)
        return wk_error_no_memory();
    wk_error *err = NULL;
    if (!shared->file && wk_path_is_absent(file))
        err = wk_errorf(WK_INTERNAL,
                        "Failed to preinitialize Python stub: Python model file not found in '%s'. "
                        "Put it there, or name it in default_model_filename",
                        file);
    if (!err)
        err =
            wk_py_program_init(&state->staff.program, &shared->settings, model, shared->file, file);
    free(file);
    return err;
}

static wk_error *init_model(void *memory, void *backend, wk_hosted_model *model)
{
    model_state *state = memory;
    const backend_state *shared = backend;
    wk_py_worker *worker = NULL;
    bool completes = false;
    wk_py_staff_init(&state->staff);
    WK_TRY_HOST(TRITONBACKEND_ModelAutoCompleteConfig(model->handle, &completes));
    WK_TRY(check_parameters(model));
    WK_TRY(make_program(state, shared, model));
    WK_TRY(wk_py_staff_start(&state->staff, &worker));
    WK_TRY(wk_py_worker_import(worker));
    WK_TRY(wk_hosted_model_set_engine(model, worker->engine));
    if (completes) {
        WK_TRY(wk_py_worker_complete_config(worker));
        WK_TRY(wk_hosted_model_read_config(model));
    }
    state->has_batch_dimension = wk_json_number(model->config, "max_batch_size") > 0;
    const json_t *sequences = json_object_get(model->config, "sequence_batching");
    state->has_sequences = sequences;
    state->may_reschedule = json_is_true(json_object_get(sequences, "iterative_sequence"));
    if (json_array_size(json_object_get(sequences, "state")))
        WK_HOST_LOG(WARN,
                    "model '%s': a Python model cannot set implicit state, so each request gets "
                    "the initial one. Keep the state in the model, by correlation_id()",
                    model->name);
    return NULL;
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_py_staff_fini(&state->staff);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    instance_state *state = memory;
    model_state *model = shared;
    *state = (wk_py_executor){.instance = handle,
                              .has_batch_dimension = model->has_batch_dimension,
                              .has_sequences = model->has_sequences,
                              .may_reschedule = model->may_reschedule};
    return wk_py_staff_add_instance(&model->staff, handle, model->has_sequences,
                                    &state->supervisor);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_py_supervisor_free(state->supervisor);
    wk_py_executor_fini(state);
}

static wk_error *execute(void *state, TRITONBACKEND_Request **requests, size_t count)
{
    return wk_py_execute(state, requests, count);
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
    .prefers_cpu = true, /* nobody can tell whether a model.py would use one */
};

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceReady(TRITONBACKEND_ModelInstance *instance)
{
    instance_state *state = NULL;
    TRITONSERVER_Error *error = TRITONBACKEND_ModelInstanceState(instance, (void **)&state);
    return error ? error : wk_to_host(wk_py_supervisor_check_ready(state->supervisor));
}
