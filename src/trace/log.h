/* log.h: the tracer's lines in the server's log. Thread: any. */
#pragma once

#include "base/defs.h"
#include "whelk/whelk.h"

void wk_trace_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
    WK_PRINTF(4, 5);

#define WK_TRACE_LOG(level, ...)                                                                   \
    wk_trace_log(TRITONSERVER_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)
