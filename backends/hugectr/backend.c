/* backend.c: the entry points of the hugectr backend, which serves HugeCTR's exports on a CPU.
 * A model has the tables and the dense network, and an instance has only scratch memory. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "hugectr/execute.h"
#include "kit/entry/entry.h"
#include "onnxruntime/opener.h"

typedef struct {
    wk_ort_opener opener;
    json_t *settings;
} backend_state;

typedef wk_ctr_model model_state;

typedef struct {
    wk_ctr_executor *executor;
} instance_state;

const char *WHELKBACKEND_SharesEngineWith(void)
{
    return "onnxruntime";
}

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

static wk_error *init_model(void *state, void *backend, wk_hosted_model *model)
{
    backend_state *shared = backend;
    const wk_ort_engine *engine = NULL;
    WK_TRY(wk_ort_opener_get(&shared->opener, model, &engine));
    return wk_ctr_model_init(state, model, engine, json_object_get(shared->settings, "cmdline"));
}

static void fini_model(void *state)
{
    wk_ctr_model_fini(state);
}

static wk_error *init_instance(void *memory, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    instance_state *state = memory;
    model_state *model = shared;
    return wk_ctr_executor_new(handle, model, &state->executor);
}

static void fini_instance(void *memory)
{
    instance_state *state = memory;
    wk_ctr_executor_free(state->executor);
}

static wk_error *execute(void *memory, TRITONBACKEND_Request **requests, size_t count)
{
    const instance_state *state = memory;
    wk_ctr_execute(state->executor, requests, count);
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
};
