/* backend.c: the entry points of the caffe2 backend, which runs NetDef models on ONNX Runtime.
 * The backend has the engine, a model has the sessions, and an instance has only scratch memory. */
#include "whelk/whelk.h"

#include "caffe2/model.h"
#include "kit/entry/entry.h"
#include "onnxruntime/executor.h"
#include "onnxruntime/opener.h"

const char *WHELKBACKEND_SharesEngineWith(void)
{
    return "onnxruntime";
}

/* The onnxruntime backend reports those of its settings that it does not know. */
static bool is_borrowed(const char *key, const char *value)
{
    (void)value;
    return wk_str_starts(wk_str_of(key), WK_STR(WK_ORT_BORROWED));
}

static const wk_setting setting_table[] = {
    WK_ORT_SETTING_ROWS(WK_ORT_BORROWED),
    {.is_own = is_borrowed},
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
    WK_TRY(wk_c2_model_init(state, model, engine));
    /* No supported operator loops or branches, so past runs tell how long the next one takes. */
    return wk_hosted_model_allow_any_thread(model);
}

static void fini_model(void *state)
{
    wk_c2_model_fini(state);
}

static wk_error *init_instance(void *executor, void *shared, TRITONBACKEND_ModelInstance *handle)
{
    wk_c2_model *model = shared;
    return wk_ort_executor_init(executor, &model->sessions, handle, &model->signature,
                                &model->graph_signature);
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(wk_ort_opener),
    .init_backend = init_backend,
    .fini_backend = wk_ort_opener_fini,
    .model_size = sizeof(wk_c2_model),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(wk_ort_executor),
    .init_instance = init_instance,
    .fini_instance = wk_ort_executor_fini,
    .execute = wk_ort_execute,
    .has_light_instances = true,
    .uses_gpus = true,
};
