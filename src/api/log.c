/* log.c: the log's options. They act at once, on the whole process. */
#include "api/api.h"

#include "telemetry/log.h"

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogFile(TRITONSERVER_ServerOptions *options,
                                                         const char *file)
{
    (void)options;
    return wk_error_out(wk_log_set_file(file ? file : ""));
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

TRITONSERVER_Error *WHELK_ServerOptionsSetLogJson(TRITONSERVER_ServerOptions *options)
{
    (void)options;
    wk_log_use_json();
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogVerbose(TRITONSERVER_ServerOptions *options,
                                                            int level)
{
    (void)options;
    wk_log_set_verbosity(level);
    return NULL;
}

TRITONSERVER_Error *TRITONSERVER_ServerOptionsSetLogCallback(TRITONSERVER_ServerOptions *options,
                                                             TRITONSERVER_LogCallbackFn_t log_fn,
                                                             void *userp)
{
    (void)options;
    wk_log_set_callback(log_fn, userp);
    return NULL;
}

TRITONSERVER_Error *WHELK_LogSettings(TRITONSERVER_Message **settings)
{
    wk_buf text = {0};
    wk_log_describe(&text);
    return wk_api_document(NULL, &text, settings);
}
