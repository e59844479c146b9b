/* backend.c: the entry points of the ONNX Runtime backend.
 * The backend has the engine, a model has the session, and an instance has only scratch memory. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "kit/entry/entry.h"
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

static wk_error *init_backend(void *memory, TRITONBACKEND_Backend *handle)
{
    backend_state *state = memory;
    wk_ort_opener_init(&state->opener);
    return wk_settings_of_backend(handle, setting_table, state, &state->settings);
}

static void fini_backend(void *memory)
{
    backend_state *state = memory;
    wk_ort_opener_fini(&state->opener);
    json_decref(state->settings);
}

static wk_error *load_model(model_state *state, backend_state *shared, wk_hosted_model *model,
                            wk_graph *graph)
{
    const wk_ort_engine *engine = NULL;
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

static wk_error *init_model(void *state, void *shared, wk_hosted_model *model)
{
    wk_graph graph = {0};
    wk_error *err = load_model(state, shared, model, &graph);
    wk_arena_fini(&graph.arena);
    return err;
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_signature_fini(&state->signature);
    wk_ort_session_fini(&state->session);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    instance_state *state = memory;
    model_state *model = shared;
    TRITONSERVER_InstanceGroupKind kind = TRITONSERVER_INSTANCEGROUPKIND_CPU;
    WK_TRY_HOST(TRITONBACKEND_ModelInstanceKind(handle, &kind));
    if (kind == TRITONSERVER_INSTANCEGROUPKIND_GPU)
        WK_HOST_LOG(WARN, "model '%s': KIND_GPU has no effect; this backend runs on the CPU",
                    model->signature.model);
    WK_TRY(wk_ort_runner_new(&model->session, &model->signature, &state->runner));
    return wk_batch_new(handle, &model->signature, &wk_ort_runner_calls, state->runner,
                        &state->batch);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_batch_free(state->batch);
    wk_ort_runner_free(state->runner);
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
};
