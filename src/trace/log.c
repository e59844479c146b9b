/* log.c: see log.h. */
#include "trace/log.h"

#include <stdarg.h>
#include <stdio.h>

/* It needs no heap, since lack of memory is among the things to report. */
void wk_trace_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    TRITONSERVER_ErrorDelete(TRITONSERVER_LogMessage(level, file, line, message));
}
