/* library.h: the program's use of the server library's errors and log. Thread: any. */
#pragma once

#include "base/error.h"
#include "whelk/whelk.h"

/* The slow half of wk_api. */
WK_NODISCARD WK_COLD wk_error *wk_api_convert(TRITONSERVER_Error *api_error);

/* Takes the result of a TRITONSERVER_* call. NULL stays NULL. */
WK_NODISCARD static inline wk_error *wk_api(TRITONSERVER_Error *api_error)
{
    return api_error ? wk_api_convert(api_error) : NULL;
}

/* Frees the result of a call whose failure leaves nothing to do, such as a delete. */
static inline void wk_api_ignore(TRITONSERVER_Error *api_error)
{
    if (api_error)
        TRITONSERVER_ErrorDelete(api_error);
}

void wk_library_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format,
                    ...) WK_PRINTF(4, 5);

#define WK_LIBRARY_LOG(level, ...)                                                                 \
    wk_library_log(TRITONSERVER_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)
