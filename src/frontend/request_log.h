/* request_log.h: the line that a verbose log has for each request. Thread: any. */
#pragma once

#include "base/str.h"
#include "frontend/status.h"

#include <stdio.h>

/* Logs no header and no query, since those may hold secrets. Costs one load while the log is not
 * verbose. */
static inline void wk_log_request(const char *protocol, wk_str method, wk_str path)
{
    if (!TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE))
        return;
    char line[600];
    snprintf(line, sizeof line, "%s request: %.*s%s%.*s", protocol, WK_STR_ARG(method),
             method.len ? " " : "", WK_STR_ARG(path));
    wk_api_ignore(TRITONSERVER_LogMessage(TRITONSERVER_LOG_VERBOSE, __FILE__, __LINE__, line));
}
