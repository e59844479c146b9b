/* log.c: the log's options. They act at once, on the whole process. */
#include "api/api.h"

#include "telemetry/log.h"

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogFile(TRITONSERVER_ServerOptions *options,
                                                         const char *file)
{
    (void)options;
    return wk_error_out(wk_log_set_file(file));
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogInfo(TRITONSERVER_ServerOptions *options,
                                                         bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_INFO, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogWarn(TRITONSERVER_ServerOptions *options,
                                                         bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_WARN, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogError(TRITONSERVER_ServerOptions *options,
                                                          bool log)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_ERROR, log);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogFormat(TRITONSERVER_ServerOptions *options,
                                                           TRITONSERVER_LogFormat format)
{
    (void)options;
    wk_log_set_format(format);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogVerbose(TRITONSERVER_ServerOptions *options,
                                                            int level)
{
    (void)options;
    wk_log_enable(TRITONSERVER_LOG_VERBOSE, level > 0);
    return NULL;
}

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
TRITONSERVER_Error *WHELK_LogSettings(TRITONSERVER_Message **settings)
{
    return API_ERROR(WK_UNSUPPORTED, "not built");
}
TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogCallback(TRITONSERVER_ServerOptions *options,
                                                             TRITONSERVER_LogCallbackFn_t log_fn,
                                                             void *userp)
{
    return NULL;
}
