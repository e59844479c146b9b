/* repository.c: loading and unloading models, and the repositories that they come from. */
#include "api/api.h"

#include "repository/control.h"

TRITONSERVER_Error *TRITONSERVER_ServerLoadModel(TRITONSERVER_Server *server,
                                                 const char *model_name)
{
    return wk_error_out(wk_control_load(server, model_name, NULL, 0));
}

TRITONSERVER_Error *
TRITONSERVER_ServerLoadModelWithParameters(TRITONSERVER_Server *server, const char *model_name,
                                           const TRITONSERVER_Parameter **parameters,
                                           uint64_t parameter_count)
{
    return wk_error_out(wk_control_load(server, model_name, parameters, parameter_count));
}

TRITONSERVER_Error *TRITONSERVER_ServerUnloadModel(TRITONSERVER_Server *server,
                                                   const char *model_name)
{
    return wk_error_out(wk_control_unload(server, model_name, false));
}

TRITONSERVER_Error *TRITONSERVER_ServerUnloadModelAndDependents(TRITONSERVER_Server *server,
                                                                const char *model_name)
{
    return wk_error_out(wk_control_unload(server, model_name, true));
}

TRITONSERVER_Error *
TRITONSERVER_ServerRegisterModelRepository(TRITONSERVER_Server *server, const char *repository_path,
                                           const TRITONSERVER_Parameter **name_mapping,
                                           uint32_t mapping_count)
{
    API_TRY(wk_control_check_registering(server, "registration"));
    return wk_error_out(wk_repositories_register(&server->repositories, repository_path,
                                                 name_mapping, mapping_count));
}

TRITONSERVER_Error *TRITONSERVER_ServerUnregisterModelRepository(TRITONSERVER_Server *server,
                                                                 const char *repository_path)
{
    API_TRY(wk_control_check_registering(server, "unregistration"));
    return wk_error_out(wk_repositories_unregister(&server->repositories, repository_path));
}

TRITONSERVER_Error *TRITONSERVER_ServerPollModelRepository(TRITONSERVER_Server *server)
{
    return wk_error_out(wk_poll(server));
}

TRITONSERVER_Error *WHELK_ServerBeginPoll(TRITONSERVER_Server *server)
{
    return wk_error_out(wk_poll_begin(server));
}
