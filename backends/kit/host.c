/* host.c: the codes of wk_error and of TRITONSERVER_Error have the same values. */
#include "kit/host.h"

#include "base/buf.h"

wk_error *wk_host_error_take(TRITONSERVER_Error *error)
{
    wk_error *err =
        wk_errorf((wk_code)TRITONSERVER_ErrorCode(error), "%s", TRITONSERVER_ErrorMessage(error));
    TRITONSERVER_ErrorDelete(error);
    return err;
}

TRITONSERVER_Error *wk_to_host(wk_error *err)
{
    if (!err)
        return NULL;
    TRITONSERVER_Error *error =
        TRITONSERVER_ErrorNew((TRITONSERVER_Error_Code)err->code, err->message);
    wk_error_free(err);
    return error;
}

void wk_host_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
{
    if (!TRITONSERVER_LogIsEnabled(level))
        return;
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    wk_error_free(wk_from_host(TRITONSERVER_LogMessage(level, file, line, wk_buf_text(&text))));
    wk_buf_fini(&text);
}

void wk_host_log_failure(TRITONSERVER_Error *error, const char *what)
{
    if (!error)
        return;
    WK_HOST_LOG(ERROR, "failed to %s: %s", what, TRITONSERVER_ErrorMessage(error));
    TRITONSERVER_ErrorDelete(error);
}
