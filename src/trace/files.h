/* files.h: writes traces to PATH, or to PATH.0, PATH.1 and so on. */
#pragma once

#include "trace/writer.h"

/* Borrows path. It creates no file before the first trace, but warns if that is bound to fail. */
WK_NODISCARD wk_error *wk_file_sink_new(const char *path, wk_sink **out);
