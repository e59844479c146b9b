/* http2_memory.h: an allocator for one nghttp2 session. It hands its small blocks out again, so
 * that a stream costs no malloc, and it can pack an idle session into a sixth of its size.
 * Not thread-safe. A zeroed wk_http2_memory is ready. */
#pragma once

#include "base/defs.h"

#include <nghttp2/nghttp2.h>

#define WK_HTTP2_SIZE_CLASSES 8

typedef struct wk_http2_block wk_http2_block;

typedef struct {
    wk_http2_block *kept[WK_HTTP2_SIZE_CLASSES];
    size_t kept_bytes; /* of those that came from the heap */
    char *home;        /* a mapping that the first blocks are cut from; may be NULL */
    size_t home_used;
    uint64_t *packed; /* what home held, while it is packed */
} wk_http2_memory;

/* Borrows memory for as long as the session that is made with the result. */
nghttp2_mem wk_http2_allocator(wk_http2_memory *memory);

/* Gives back all that it can. The session may not be touched until wk_http2_memory_unpack, which
 * cannot fail, and is harmless if nothing is packed. */
void wk_http2_memory_pack(wk_http2_memory *memory);
void wk_http2_memory_unpack(wk_http2_memory *memory);

/* After that session has been deleted. */
void wk_http2_memory_fini(wk_http2_memory *memory);
