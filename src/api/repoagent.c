/* repoagent.c: what a repository agent calls. */
#include "api/api.h"

#include "repository/agent.h"
#include "repository/temp_folder.h"

static wk_error *check_type(TRITONREPOAGENT_ArtifactType type)
{
    if (type == TRITONREPOAGENT_ARTIFACT_FILESYSTEM)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "Unexpected artifact type, expects "
                                     "'TRITONREPOAGENT_ARTIFACT_FILESYSTEM': whelk reads local "
                                     "folders only");
}

TRITONSERVER_Error *TRITONREPOAGENT_ApiVersion(uint32_t *major, uint32_t *minor)
{
    *major = TRITONREPOAGENT_API_VERSION_MAJOR;
    *minor = TRITONREPOAGENT_API_VERSION_MINOR;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelRepositoryLocation(
    TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model,
    TRITONREPOAGENT_ArtifactType *artifact_type, const char **location)
{
    (void)agent;
    *artifact_type = TRITONREPOAGENT_ARTIFACT_FILESYSTEM;
    *location = model->folder;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelRepositoryLocationAcquire(
    TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model,
    TRITONREPOAGENT_ArtifactType artifact_type, const char **location)
{
    (void)agent;
    API_TRY(check_type(artifact_type));
    if (!model->scratch)
        API_TRY(wk_temp_folder_new(&model->scratch));
    *location = model->scratch;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelRepositoryLocationRelease(
    TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model, const char *location)
{
    (void)agent, (void)location;
    if (!model->scratch)
        return API_ERROR(WK_UNAVAILABLE, "No mutable location to be deleted");
    wk_temp_folder_free(model->scratch);
    model->scratch = NULL;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelRepositoryUpdate(
    TRITONREPOAGENT_Agent *agent, TRITONREPOAGENT_AgentModel *model,
    TRITONREPOAGENT_ArtifactType artifact_type, const char *location)
{
    (void)agent;
    if (!model->may_move)
        return API_ERROR(WK_INVALID_ARG,
                         "location can only be updated during TRITONREPOAGENT_ACTION_LOAD");
    API_TRY(check_type(artifact_type));
    const char *folder = wk_arena_text(model->arena, wk_str_of(location));
    if (!folder)
        return wk_error_out(wk_error_no_memory());
    model->folder = folder;
    model->has_moved = true;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelParameterCount(TRITONREPOAGENT_Agent *agent,
                                                        TRITONREPOAGENT_AgentModel *model,
                                                        uint32_t *count)
{
    (void)agent;
    *count = (uint32_t)model->settings->n_parameters;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelParameter(TRITONREPOAGENT_Agent *agent,
                                                   TRITONREPOAGENT_AgentModel *model,
                                                   uint32_t index, const char **parameter_name,
                                                   const char **parameter_value)
{
    (void)agent;
    if (index >= model->settings->n_parameters)
        return API_ERROR(WK_INVALID_ARG,
                         "index out of range for model parameters: got %u, and there are %zu",
                         index, model->settings->n_parameters);
    *parameter_name = model->settings->parameters[index]->key;
    *parameter_value = model->settings->parameters[index]->value;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelConfig(TRITONREPOAGENT_Agent *agent,
                                                TRITONREPOAGENT_AgentModel *model,
                                                uint32_t config_version,
                                                TRITONSERVER_Message **model_config)
{
    (void)agent;
    API_TRY(wk_api_check_config_version(config_version));
    wk_buf json = {0};
    wk_config_write_json(model->config, &json);
    return wk_api_document(NULL, &json, model_config);
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelState(TRITONREPOAGENT_AgentModel *model, void **state)
{
    *state = model->state;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelSetState(TRITONREPOAGENT_AgentModel *model, void *state)
{
    model->state = state;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_State(TRITONREPOAGENT_Agent *agent, void **state)
{
    *state = agent->state;
    return NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_SetState(TRITONREPOAGENT_Agent *agent, void *state)
{
    agent->state = state;
    return NULL;
}
