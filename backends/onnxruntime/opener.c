/* opener.c: see opener.h. */
#include "onnxruntime/opener.h"

#include "base/file.h"

wk_error *wk_ort_opener_init(wk_ort_opener *opener, TRITONBACKEND_Backend *handle,
                             const wk_setting *table)
{
    *opener = (wk_ort_opener){.config.sharing = WK_ORT_SHARE_BY_DEFAULT};
    pthread_mutex_init(&opener->lock, NULL);
    return wk_settings_of_backend(handle, table, opener, &opener->settings);
}

void wk_ort_opener_fini(void *state)
{
    wk_ort_opener *opener = state;
    wk_ort_engine_close(opener->engine);
    pthread_mutex_destroy(&opener->lock);
    json_decref(opener->settings);
}

/* The engine's library lies with the onnxruntime backend, which is beside any other. */
static wk_error *open_engine(wk_ort_opener *opener, TRITONBACKEND_Model *model)
{
    TRITONBACKEND_Backend *backend = NULL;
    TRITONBACKEND_ArtifactType artifact_type;
    const char *name = NULL;
    const char *folder = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelBackend(model, &backend));
    WK_TRY_HOST(TRITONBACKEND_BackendName(backend, &name));
    WK_TRY_HOST(TRITONBACKEND_BackendArtifacts(backend, &artifact_type, &folder));
    char *beside = wk_strf("%s/../onnxruntime", folder);
    if (!beside)
        return wk_error_no_memory();
    bool borrows = strcmp(name, "onnxruntime") != 0 && wk_path_is_folder(beside);
    wk_error *err = wk_ort_engine_open(&opener->config, borrows ? beside : folder, &opener->engine);
    free(beside);
    return err;
}

wk_error *wk_ort_opener_get(wk_ort_opener *opener, const wk_hosted_model *model,
                            const wk_ort_engine **out)
{
    pthread_mutex_lock(&opener->lock);
    wk_error *err = opener->engine ? NULL : open_engine(opener, model->handle);
    *out = opener->engine;
    pthread_mutex_unlock(&opener->lock);
    return err ? err : wk_hosted_model_set_engine(model, (*out)->name);
}
