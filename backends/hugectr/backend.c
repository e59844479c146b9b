/* backend.c: the entry points of the hugectr backend, which serves HugeCTR's exports on a CPU.
 * A model has the tables and the dense network, and an instance has only scratch memory. */
#include "whelk/whelk.h"

#include "hugectr/execute.h"
#include "kit/entry/entry.h"
#include "onnxruntime/opener.h"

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

static wk_error *init_backend(void *state, TRITONBACKEND_Backend *handle)
{
    return wk_ort_opener_init(state, handle, setting_table);
}

static wk_error *init_model(void *state, void *backend, wk_hosted_model *model)
{
    wk_ort_opener *opener = backend;
    const wk_ort_engine *engine = NULL;
    WK_TRY(wk_ort_opener_get(opener, model, &engine));
    return wk_ctr_model_init(state, model, engine, json_object_get(opener->settings, "cmdline"));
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
    .backend_size = sizeof(wk_ort_opener),
    .init_backend = init_backend,
    .fini_backend = wk_ort_opener_fini,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(instance_state),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .has_light_instances = true,
};
