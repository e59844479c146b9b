/* backend_model.c: a backend, its models and their instances, as that backend sees them. */
#include "api/api.h"

#include "model/backend.h"
#include "model/instance.h"
#include "model/model.h"

TRITONSERVER_Error *TRITONBACKEND_BackendName(TRITONBACKEND_Backend *backend, const char **name)
{
    *name = backend->name;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendConfig(TRITONBACKEND_Backend *backend,
                                                TRITONSERVER_Message **backend_config)
{
    *backend_config = backend->config;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendExecutionPolicy(TRITONBACKEND_Backend *backend,
                                                         TRITONBACKEND_ExecutionPolicy *policy)
{
    *policy = backend->execution_policy;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendSetExecutionPolicy(TRITONBACKEND_Backend *backend,
                                                            TRITONBACKEND_ExecutionPolicy policy)
{
    backend->execution_policy = policy; /* the two differ only for GPU instances */
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendArtifacts(TRITONBACKEND_Backend *backend,
                                                   TRITONBACKEND_ArtifactType *artifact_type,
                                                   const char **location)
{
    *artifact_type = TRITONBACKEND_ARTIFACT_FILESYSTEM;
    *location = backend->folder;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendState(TRITONBACKEND_Backend *backend, void **state)
{
    *state = backend->state;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendSetState(TRITONBACKEND_Backend *backend, void *state)
{
    backend->state = state;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
    TRITONBACKEND_BackendAttribute *backend_attributes, TRITONSERVER_InstanceGroupKind kind,
    uint64_t count, const uint64_t *device_ids, uint64_t id_count)
{
    static const Inference__ModelInstanceGroup__Kind kinds[] = {
        [TRITONSERVER_INSTANCEGROUPKIND_AUTO] = INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_AUTO,
        [TRITONSERVER_INSTANCEGROUPKIND_CPU] = INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU,
        [TRITONSERVER_INSTANCEGROUPKIND_GPU] = INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU,
        [TRITONSERVER_INSTANCEGROUPKIND_MODEL] = INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_MODEL,
    };
    wk_backend *backend = (wk_backend *)backend_attributes;
    if ((size_t)kind >= WK_COUNT_OF(kinds) || count > INT32_MAX ||
        backend->preferred_group_count == WK_MAX_PREFERRED_GROUPS)
        return API_ERROR(WK_INVALID_ARG,
                         "a backend may prefer up to %d groups, each of a known kind and a count "
                         "that fits 31 bits",
                         WK_MAX_PREFERRED_GROUPS);
    wk_preferred_group *added = &backend->preferred_groups[backend->preferred_group_count++];
    *added = (wk_preferred_group){.kind = kinds[kind], .count = (int32_t)count};
    for (uint64_t i = 0; device_ids && i < id_count; i++)
        added->gpus |= device_ids[i] < WK_MAX_GPUS ? (wk_gpu_set)1 << device_ids[i] : 0;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_BackendAttributeSetParallelModelInstanceLoading(
    TRITONBACKEND_BackendAttribute *backend_attributes, bool enabled)
{
    ((wk_backend *)backend_attributes)->loads_instances_in_parallel = enabled;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelName(TRITONBACKEND_Model *model, const char **name)
{
    *name = model->info.name;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelVersion(TRITONBACKEND_Model *model, uint64_t *version)
{
    *version = (uint64_t)model->info.version;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelRepository(TRITONBACKEND_Model *model,
                                                  TRITONBACKEND_ArtifactType *artifact_type,
                                                  const char **location)
{
    *artifact_type = TRITONBACKEND_ARTIFACT_FILESYSTEM;
    *location = model->folder;
    return NULL;
}

const char *WHELK_ModelVersionFolder(TRITONBACKEND_Model *model)
{
    return model->version_folder;
}

bool WHELK_ModelMayBeReloaded(TRITONBACKEND_Model *model)
{
    return model->runtime->options->control_mode != TRITONSERVER_MODEL_CONTROL_NONE;
}

TRITONSERVER_Error *WHELK_ModelSetEngine(TRITONBACKEND_Model *model, const char *engine)
{
    if (model->inputs.items)
        return API_ERROR(
            WK_UNAVAILABLE,
            "the engine of model '%s' can be set only in TRITONBACKEND_ModelInitialize",
            model->info.name);
    model->engine = wk_arena_text(&model->arena, wk_str_of(engine));
    return model->engine ? NULL : wk_error_out(wk_error_no_memory());
}

TRITONSERVER_Error *WHELK_ModelAllowAnyThread(TRITONBACKEND_Model *model)
{
    model->allows_any_thread = true;
    return NULL;
}

bool WHELK_ModelAllowExtraInstances(TRITONBACKEND_Model *model)
{
    model->allows_extra_instances = !model->runtime->options->model_memory_limit;
    return model->allows_extra_instances;
}

bool WHELK_ModelInstanceIsExtra(TRITONBACKEND_ModelInstance *instance)
{
    return instance->is_extra;
}

TRITONSERVER_Error *TRITONBACKEND_ModelConfig(TRITONBACKEND_Model *model, uint32_t config_version,
                                              TRITONSERVER_Message **model_config)
{
    API_TRY(wk_api_check_config_version(config_version));
    wk_buf json = {0};
    wk_config_write_json(model->config, &json);
    return wk_api_document(NULL, &json, model_config);
}

TRITONSERVER_Error *TRITONBACKEND_ModelSetConfig(TRITONBACKEND_Model *model,
                                                 uint32_t config_version,
                                                 TRITONSERVER_Message *model_config)
{
    API_TRY(wk_api_check_config_version(config_version));
    if (model->inputs.items)
        return API_ERROR(
            WK_UNAVAILABLE,
            "the config of model '%s' can be set only in TRITONBACKEND_ModelInitialize",
            model->info.name);
    return wk_error_out(
        wk_config_merge(model->config, (wk_str){model_config->text, model_config->size}));
}

TRITONSERVER_Error *TRITONBACKEND_ModelAutoCompleteConfig(TRITONBACKEND_Model *model,
                                                          bool *auto_complete_config)
{
    *auto_complete_config = model->runtime->options->auto_complete || model->is_single_file;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelServer(TRITONBACKEND_Model *model,
                                              TRITONSERVER_Server **server)
{
    *server = model->runtime->server;
    return NULL;
}

bool WHELK_ModelIsLeaving(TRITONBACKEND_Model *model)
{
    return model->is_leaving;
}

void WHELK_ModelCallsServer(TRITONBACKEND_Model *model)
{
    model->calls_server = true;
}

void WHELK_ThreadActsFor(TRITONBACKEND_Model *model, TRITONBACKEND_ModelInstance *instance)
{
    wk_act_for(model, instance);
}

TRITONSERVER_Error *TRITONBACKEND_ModelBackend(TRITONBACKEND_Model *model,
                                               TRITONBACKEND_Backend **backend)
{
    *backend = model->backend;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelState(TRITONBACKEND_Model *model, void **state)
{
    *state = model->state;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelSetState(TRITONBACKEND_Model *model, void *state)
{
    model->state = state;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceName(TRITONBACKEND_ModelInstance *instance,
                                                    const char **name)
{
    *name = instance->name;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceKind(TRITONBACKEND_ModelInstance *instance,
                                                    TRITONSERVER_InstanceGroupKind *kind)
{
    *kind = instance->kind;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceDeviceId(TRITONBACKEND_ModelInstance *instance,
                                                        int32_t *device_id)
{
    *device_id = instance->device;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceHostPolicy(TRITONBACKEND_ModelInstance *instance,
                                                          TRITONSERVER_Message **host_policy)
{
    *host_policy = instance->host_policy_json;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceIsPassive(TRITONBACKEND_ModelInstance *instance,
                                                         bool *is_passive)
{
    *is_passive = instance->group->passive;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceModel(TRITONBACKEND_ModelInstance *instance,
                                                     TRITONBACKEND_Model **model)
{
    *model = instance->model;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceState(TRITONBACKEND_ModelInstance *instance,
                                                     void **state)
{
    *state = instance->state;
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceSetState(TRITONBACKEND_ModelInstance *instance,
                                                        void *state)
{
    instance->state = state;
    return NULL;
}
