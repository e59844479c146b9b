/* http_arguments.h: reads the JSON that a client posts to an operation other than inference.
 * Thread: any. */
#pragma once

#include "frontend/operations.h"

/* *arguments borrows from body and arena. Uploaded files are decoded in place, so body changes. */
WK_NODISCARD wk_error *wk_http_read_arguments(wk_operation operation, wk_str body, wk_arena *arena,
                                              wk_arguments *arguments);
