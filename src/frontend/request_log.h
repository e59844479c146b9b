/* request_log.h: the line that a verbose log has for each request. Thread: any. */
#pragma once

#include "base/str.h"
#include "bridge/library.h"

/* Logs no header and no query, since those may hold secrets. Costs one load while the log is not
 * verbose. */
static inline void wk_log_request(const char *protocol, wk_str method, wk_str path)
{
    if (TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE))
        WK_LIBRARY_LOG(VERBOSE, "%s request: %.*s%s%.*s", protocol, WK_STR_ARG(method),
                       method.len ? " " : "", WK_STR_ARG(path));
}
