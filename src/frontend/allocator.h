/* allocator.h: where the outputs of calls are written. */
#pragma once

#include "base/error.h"
#include "whelk/whelk.h"

/* The caller deletes *out if it is not NULL, also after a failure. */
WK_NODISCARD wk_error *wk_allocator_new(TRITONSERVER_ResponseAllocator **out);
