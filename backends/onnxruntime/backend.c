/* backend.c: the entry points of the ONNX Runtime backend.
 * The backend has the engine, a model has the sessions, and an instance has only scratch memory. */
#include "kit/entry/entry.h"
#include "onnxruntime/accelerator.h"
#include "onnxruntime/executor.h"
#include "onnxruntime/opener.h"

#include <limits.h>

typedef struct {
    wk_ort_opener opener;
    int default_max_batch_size;
} backend_state;

typedef struct {
    wk_ort_sessions sessions;
    wk_signature signature;
    wk_ov_network accelerated; /* if it is compiled, it runs in place of the sessions */
} model_state;

typedef struct {
    wk_ort_executor executor;
    wk_ov_runner *accelerated;
} instance_state;

static const wk_setting setting_table[] = {
    WK_ORT_SETTING_ROWS(""),
    {.name = "default-max-batch-size",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(backend_state, default_max_batch_size),
     .min = -1,
     .max = INT_MAX},
    {.is_own = wk_ort_is_openvino_setting},
};

static wk_error *init_backend(void *state, TRITONBACKEND_Backend *handle)
{
    return wk_ort_opener_init(state, handle, setting_table);
}

static wk_error *load_session(wk_ort_session *session, const wk_hosted_model *model)
{
    return wk_ort_session_init(session, session->engine, model);
}

static wk_error *load_model(model_state *state, backend_state *shared, wk_hosted_model *model,
                            wk_graph *graph)
{
    const wk_ort_engine *engine = NULL;
    WK_TRY(wk_ort_opener_get(&shared->opener, model, &engine));

    wk_ort_session *first = NULL;
    WK_TRY(wk_ort_sessions_init(&state->sessions, engine, model, load_session, &first));
    WK_TRY(load_session(first, model));
    WK_TRY(wk_ort_session_describe(first, graph));
    WK_TRY(wk_graph_complete(graph, model, shared->default_max_batch_size));
    WK_TRY(wk_signature_init(&state->signature, model->name, model->config));
    WK_TRY(wk_graph_check(graph, &state->signature));
    WK_TRY(
        wk_ort_accelerate(&shared->opener, model, first, &state->signature, &state->accelerated));
    if (state->accelerated.compiled)
        return NULL;
    /* Not in the backend's table, since more instances would only queue for OpenVINO's streams. */
    if (!wk_hosted_model_allow_extra_instances(model))
        wk_ort_twins_fini(&first->twins, engine);
    /* Past runs say nothing of the next one of a model that loops, and it could stall a caller. */
    return first->runs_straight ? wk_hosted_model_allow_any_thread(model) : NULL;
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
    wk_ov_network_fini(&state->accelerated);
    wk_signature_fini(&state->signature);
    wk_ort_sessions_fini(&state->sessions);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    model_state *model = shared;
    instance_state *state = memory;
    if (model->accelerated.compiled)
        return wk_ov_runner_new(handle, &model->accelerated, &model->signature, false,
                                &state->accelerated);
    return wk_ort_executor_init(&state->executor, &model->sessions, handle, &model->signature,
                                &model->signature);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_ov_runner_free(state->accelerated);
    wk_ort_executor_fini(&state->executor);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    instance_state *state = memory;
    return state->accelerated ? wk_ov_execute(state->accelerated, requests, count)
                              : wk_ort_execute(&state->executor, requests, count);
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(backend_state),
    .init_backend = init_backend,
    .fini_backend = wk_ort_opener_fini,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .uses_gpus = true,
};
