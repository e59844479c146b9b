/* probe_backend.c: a backend library that hands each call to probe.c, in the program that opened
 * it. It is built a second time as a repository agent. */
#include "probe.h"

#define STAGE(function, type, letter)                                                              \
    TRITONSERVER_Error *function(type subject)                                                     \
    {                                                                                              \
        return probe_stage(letter, subject);                                                       \
    }

STAGE(TRITONBACKEND_Initialize, TRITONBACKEND_Backend *, 'B')
STAGE(TRITONBACKEND_Finalize, TRITONBACKEND_Backend *, 'b')
STAGE(TRITONBACKEND_ModelInitialize, TRITONBACKEND_Model *, 'M')
STAGE(TRITONBACKEND_ModelFinalize, TRITONBACKEND_Model *, 'm')
STAGE(TRITONBACKEND_ModelInstanceInitialize, TRITONBACKEND_ModelInstance *, 'I')
STAGE(TRITONBACKEND_ModelInstanceFinalize, TRITONBACKEND_ModelInstance *, 'i')

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       uint32_t request_count)
{
    return probe_execute(instance, requests, request_count);
}

TRITONSERVER_Error *TRITONBACKEND_GetBackendAttribute(TRITONBACKEND_Backend *backend,
                                                      TRITONBACKEND_BackendAttribute *attributes)
{
    (void)backend;
    return probe.on_attributes ? probe.on_attributes(attributes) : NULL;
}

TRITONSERVER_Error *TRITONREPOAGENT_ModelAction(TRITONREPOAGENT_Agent *agent,
                                                TRITONREPOAGENT_AgentModel *model,
                                                TRITONREPOAGENT_ActionType action_type)
{
    return action_type == TRITONREPOAGENT_ACTION_LOAD ? probe.on_load(agent, model) : NULL;
}
