/* library.h: the program's use of the server library's errors and log. Thread: any. */
#pragma once

#include "base/error.h"
#include "whelk/whelk.h"

/* Takes the library's error and returns one of ours with the same code and text. NULL stays NULL.
 */
WK_NODISCARD wk_error *wk_library_error(TRITONSERVER_Error *err);

void wk_library_log(TRITONSERVER_LogLevel level, const char *file, int line, const char *format,
                    ...) WK_PRINTF(4, 5);

#define WK_LIBRARY_LOG(level, ...)                                                                 \
    wk_library_log(TRITONSERVER_LOG_##level, __FILE__, __LINE__, __VA_ARGS__)
