/* library.c: see library.h. */
#include "bridge/library.h"

#include "base/buf.h"

wk_error *wk_api_convert(TRITONSERVER_Error *api_error)
{
    /* A backend may make an error with any number for a code. */
    unsigned code = TRITONSERVER_ErrorCode(api_error);
    wk_error *err = wk_errorf(code <= WK_CANCELLED ? (wk_code)code : WK_UNKNOWN, "%s",
                              TRITONSERVER_ErrorMessage(api_error));
    TRITONSERVER_ErrorDelete(api_error);
    return err;
}

void wk_library_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format,
                    ...)
{
    wk_buf message = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&message, format, args);
    va_end(args);
    const char *text = wk_buf_text(&message);
    wk_api_ignore(TRITONSERVER_LogMessage(level, file, line, message.failed ? format : text));
    wk_buf_fini(&message);
}
