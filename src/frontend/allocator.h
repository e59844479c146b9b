/* allocator.h: where the outputs of calls are written. The allocator's context is NULL, or the
 * wk_wanted of a call with shared memory. Thread: any. */
#pragma once

#include "base/error.h"
#include "whelk/whelk.h"

/* The caller deletes *out if it is not NULL, also after a failure. */
WK_NODISCARD wk_error *wk_allocator_new(TRITONSERVER_ResponseAllocator **out);

/* Keep an output's data past its response. buffer is what TRITONSERVER_InferenceResponseOutput
 * gives as its user pointer, and may be NULL. */
void wk_buffer_ref(void *buffer);
void wk_buffer_unref(void *buffer);
