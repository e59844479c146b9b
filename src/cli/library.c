/* library.c: see library.h. */
#include "cli/library.h"

#include "base/buf.h"

wk_error *wk_library_error(TRITONSERVER_Error *err)
{
    if (!err)
        return NULL;
    wk_error *ours =
        wk_errorf((wk_code)TRITONSERVER_ErrorCode(err), "%s", TRITONSERVER_ErrorMessage(err));
    TRITONSERVER_ErrorDelete(err);
    return ours;
}

void wk_library_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format,
                    ...)
{
    wk_buf message = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&message, format, args);
    va_end(args);
    wk_error_free(
        wk_library_error(TRITONSERVER_LogMessage(level, file, line, wk_buf_text(&message))));
    wk_buf_fini(&message);
}
