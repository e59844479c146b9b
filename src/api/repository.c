#include "api/api.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
TRITONSERVER_Error *TRITONSERVER_ServerPollModelRepository(TRITONSERVER_Server *server)
{
    return NULL;
}
size_t WHELK_ServerLiveSequences(TRITONSERVER_Server *server)
{
    return 0;
}
TRITONSERVER_Error *WHELK_ServerStatus(TRITONSERVER_Server *s, TRITONSERVER_Message **m)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
TRITONSERVER_Error *TRITONSERVER_ServerLoadModelWithParameters(TRITONSERVER_Server *s,
                                                               const char *n,
                                                               const TRITONSERVER_Parameter **p,
                                                               uint64_t c)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
TRITONSERVER_Error *TRITONSERVER_ServerLoadModel(TRITONSERVER_Server *s, const char *n)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
TRITONSERVER_Error *TRITONSERVER_ServerUnloadModel(TRITONSERVER_Server *s, const char *n)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
TRITONSERVER_Error *TRITONSERVER_ServerUnloadModelAndDependents(TRITONSERVER_Server *s,
                                                                const char *n)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
