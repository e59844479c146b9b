/* support.c: errors, warnings and waiting. */
#include "identity.h"

#include <errno.h>
#include <stdarg.h>
#include <time.h>

TRITONSERVER_Error *identity_error(TRITONSERVER_Error_Code code, const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return TRITONSERVER_ErrorNew(code, message);
}

void identity_warn(TRITONSERVER_Error *error)
{
    if (!error)
        return;
    TRITONSERVER_Error *unlogged = TRITONSERVER_LogMessage(
        TRITONSERVER_LOG_WARN, "identity", __LINE__, TRITONSERVER_ErrorMessage(error));
    if (unlogged)
        TRITONSERVER_ErrorDelete(unlogged);
    TRITONSERVER_ErrorDelete(error);
}

void identity_sleep(uint64_t duration_ms)
{
    struct timespec left = {.tv_sec = (time_t)(duration_ms / 1000),
                            .tv_nsec = (long)(duration_ms % 1000) * 1000000};
    while (duration_ms && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
