/* log.h: the log, in Triton's line formats or as JSON. It belongs to the process. Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include "triton/core/tritonserver.h"

/* For the verbose level, `on` switches all of it. */
void wk_log_enable(TRITONSERVER_LogLevel level, bool on);
void wk_log_set_verbosity(int level);
bool wk_log_is_enabled(TRITONSERVER_LogLevel level);

/* The later of these two calls holds. */
void wk_log_set_format(TRITONSERVER_LogFormat format);
void wk_log_use_json(void);

/* Appends to the file from now on; "" goes back to standard error. */
WK_NODISCARD wk_error *wk_log_set_file(const char *path);

/* Entries go to `receive` from now on, and to no file; NULL ends that. A call that another thread
 * has begun may still be running when this returns. */
void wk_log_set_callback(TRITONSERVER_LogCallbackFn_t receive, void *user);

/* Adds the settings, as the JSON of /v2/logging. */
void wk_log_describe(wk_buf *out);

/* One entry on one line: the message is written as a JSON string. */
void wk_log_write(TRITONSERVER_LogLevel level, const char *file, int line, const char *message);

/* As wk_log_write for the first line of the text. Further lines follow as they are, but indented
 * and without control characters, so that none can pass for an entry. As JSON, the message has all.
 */
void wk_log_format(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
    WK_PRINTF(4, 5);

#define WK_LOG(level, ...) wk_log_format(level, __FILE__, __LINE__, __VA_ARGS__)
#define WK_LOG_INFO(...) WK_LOG(TRITONSERVER_LOG_INFO, __VA_ARGS__)
#define WK_LOG_WARNING(...) WK_LOG(TRITONSERVER_LOG_WARN, __VA_ARGS__)
#define WK_LOG_ERROR(...) WK_LOG(TRITONSERVER_LOG_ERROR, __VA_ARGS__)
#define WK_LOG_VERBOSE(...) WK_LOG(TRITONSERVER_LOG_VERBOSE, __VA_ARGS__)

/* Takes an error that nobody is left to return it to, and logs it. Accepts NULL. */
#define WK_LOG_FAILURE(err, context) wk_log_failure(err, __FILE__, __LINE__, context)
void wk_log_failure(wk_error *err, const char *file, int line, const char *context);
