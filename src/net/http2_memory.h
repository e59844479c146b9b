/* http2_memory.h: an allocator for one nghttp2 session that hands its small blocks out again, so
 * that a stream costs no malloc. Not thread-safe. A zeroed wk_http2_memory is ready. */
#pragma once

#include "base/defs.h"

#include <nghttp2/nghttp2.h>

#define WK_HTTP2_SIZE_CLASSES 8

typedef struct wk_http2_block wk_http2_block;

typedef struct {
    wk_http2_block *kept[WK_HTTP2_SIZE_CLASSES];
    size_t kept_bytes;
} wk_http2_memory;

/* Borrows memory for as long as the session that is made with the result. */
nghttp2_mem wk_http2_allocator(wk_http2_memory *memory);

/* After that session has been deleted. */
void wk_http2_memory_fini(wk_http2_memory *memory);
