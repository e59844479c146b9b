/* request_log.h: what the verbose log and the access log say of a request. Thread: its loop. */
#pragma once

#include "base/str.h"
#include "bridge/library.h"
#include "frontend/arguments.h"
#include "net/visit.h"

/* Logs no header and no query, since those may hold secrets. Costs one load while the log is not
 * verbose. */
static inline void wk_log_request(const char *protocol, wk_str method, wk_str path)
{
    if (TRITONSERVER_LogIsEnabled(TRITONSERVER_LOG_VERBOSE))
        WK_LIBRARY_LOG(VERBOSE, "%s request: %.*s%s%.*s", protocol, WK_STR_ARG(method),
                       method.len ? " " : "", WK_STR_ARG(path));
}

static inline void wk_note_query(wk_visit *visit, const wk_query *query)
{
    wk_visit_note(visit, WK_VISIT_MODEL, query->model);
    wk_visit_note(visit, WK_VISIT_VERSION, query->version);
}
