/* host.h: errors and log lines between a backend and the server that loaded it.
 * That server may be Triton, so an error is copied each time it crosses, and never cast. */
#pragma once

#include "base/error.h"

#include "triton/core/tritonbackend.h"

/* The slow half of wk_from_host. */
WK_NODISCARD WK_COLD wk_error *wk_host_error_take(TRITONSERVER_Error *error);

/* Both take the error and return its equal. NULL stays NULL. */
WK_NODISCARD static inline wk_error *wk_from_host(TRITONSERVER_Error *error)
{
    return error ? wk_host_error_take(error) : NULL;
}

WK_NODISCARD TRITONSERVER_Error *wk_to_host(wk_error *err);

/* WK_TRY for a call into the server. */
#define WK_TRY_HOST(call) WK_TRY(wk_from_host(call))

#define WK_HOST_LOG(level, ...)                                                                    \
    wk_host_log(TRITONSERVER_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)

void wk_host_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
    WK_PRINTF(4, 5);

/* Takes an error that there is nobody to return to, and logs it. Accepts NULL. */
void wk_host_log_failure(TRITONSERVER_Error *error, const char *what);
