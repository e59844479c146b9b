/* model.c: the config travels as JSON, in version 1 of its form. */
#define WHELK_OPTIONAL
#include "kit/model.h"

#include "base/file.h"
#include "config/json_tree.h"
#include "whelk/whelk.h"

#include <inttypes.h>

#define CONFIG_VERSION 1

wk_error *wk_host_read_json(TRITONSERVER_Message *message, json_t **out)
{
    const char *text = NULL;
    size_t size = 0;
    WK_TRY_HOST(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    wk_error *err = wk_json_parse(size ? (wk_str){text, size} : WK_STR("{}"), out);
    return wk_error_wrap(err, "cannot read the server's JSON");
}

wk_error *wk_hosted_model_read_config(wk_hosted_model *model)
{
    TRITONSERVER_Message *message = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelConfig(model->handle, CONFIG_VERSION, &message));
    json_decref(model->config);
    model->config = NULL;
    wk_error *err = wk_host_read_json(message, &model->config);
    wk_host_log_failure(TRITONSERVER_MessageDelete(message), "delete a message");
    return err;
}

wk_error *wk_hosted_model_init(wk_hosted_model *model, TRITONBACKEND_Model *handle)
{
    TRITONBACKEND_ArtifactType artifact_type;
    model->handle = handle;
    WK_TRY_HOST(TRITONBACKEND_ModelName(handle, &model->name));
    WK_TRY_HOST(TRITONBACKEND_ModelVersion(handle, &model->version));
    WK_TRY_HOST(TRITONBACKEND_ModelRepository(handle, &artifact_type, &model->folder));
    model->version_folder = WHELK_ModelVersionFolder
                                ? strdup(WHELK_ModelVersionFolder(handle))
                                : wk_strf("%s/%" PRIu64, model->folder, model->version);
    if (!model->version_folder)
        return wk_error_no_memory();
    return wk_hosted_model_read_config(model);
}

void wk_hosted_model_fini(wk_hosted_model *model)
{
    json_decref(model->config);
    free(model->version_folder);
    *model = (wk_hosted_model){0};
}

wk_error *wk_hosted_model_set_config(wk_hosted_model *model)
{
    char *text = json_dumps(model->config, JSON_COMPACT);
    if (!text)
        return wk_error_no_memory();
    TRITONSERVER_Message *message = NULL;
    wk_error *err =
        wk_from_host(TRITONSERVER_MessageNewFromSerializedJson(&message, text, strlen(text)));
    free(text);
    WK_TRY(err);
    err = wk_from_host(TRITONBACKEND_ModelSetConfig(model->handle, CONFIG_VERSION, message));
    wk_host_log_failure(TRITONSERVER_MessageDelete(message), "delete a message");
    return err ? err : wk_hosted_model_read_config(model);
}

uint64_t wk_hosted_model_gpus(const wk_hosted_model *model)
{
    uint64_t set = 0;
    const json_t *groups = json_object_get(model->config, "instance_group");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *gpus = json_object_get(json_array_get(groups, i), "gpus");
        for (size_t j = 0; j < json_array_size(gpus); j++)
            set |= (uint64_t)1 << (json_integer_value(json_array_get(gpus, j)) & 63);
    }
    return set;
}

wk_error *wk_hosted_model_decline_gpus(wk_hosted_model *model, const char *reason)
{
    bool had_gpus = wk_hosted_model_gpus(model) != 0;
    if (WHELK_ModelDeclineGpus)
        WK_TRY_HOST(WHELK_ModelDeclineGpus(model->handle, reason));
    else if (had_gpus)
        WK_HOST_LOG(WARN, "model '%s': KIND_GPU has no effect: %s", model->name, reason);
    return had_gpus ? wk_hosted_model_read_config(model) : NULL;
}

wk_error *wk_hosted_model_set_engine(const wk_hosted_model *model, const char *engine)
{
    return WHELK_ModelSetEngine ? wk_from_host(WHELK_ModelSetEngine(model->handle, engine)) : NULL;
}

wk_error *wk_hosted_model_allow_any_thread(const wk_hosted_model *model)
{
    return WHELK_ModelAllowAnyThread ? wk_from_host(WHELK_ModelAllowAnyThread(model->handle))
                                     : NULL;
}

bool wk_hosted_model_allow_extra_instances(const wk_hosted_model *model)
{
    return WHELK_ModelAllowExtraInstances && WHELK_ModelAllowExtraInstances(model->handle);
}

wk_error *wk_hosted_model_file(const wk_hosted_model *model, const char *usual_name, char **path)
{
    const char *name = wk_json_text(model->config, "default_model_filename");
    name = *name ? name : usual_name;
    char *file = wk_strf("%s/%s", model->version_folder, name);
    if (file && wk_path_is_folder(file)) {
        char *folder = file;
        file = wk_strf("%s/%s", folder, usual_name);
        free(folder);
    }
    if (!file)
        return wk_error_no_memory();
    wk_error *err;
    if (wk_path_is_absent(file))
        err = wk_errorf(WK_UNAVAILABLE,
                        "unable to find '%s' for model instance '%s'; put the model there, "
                        "or name its file in default_model_filename",
                        file, model->name);
    else
        err = wk_path_check_readable(file);
    if (err)
        free(file);
    else
        *path = file;
    return err;
}
