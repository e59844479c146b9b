/* http2_outbox.h: the output of one stream, waiting for its turn on a connection that streams
 * share. Thread: the connection's loop. A zeroed wk_http2_outbox is empty and ready. */
#pragma once

#include "base/str.h"
#include "net/conn.h"

/* A smaller piece is cheaper to copy than to lend. */
#define WK_HTTP2_OUTBOX_LEND_SIZE ((size_t)2048)

typedef struct wk_http2_outbox_chunk wk_http2_outbox_chunk;

typedef struct {
    wk_http2_outbox_chunk *first;
    wk_http2_outbox_chunk *last;
    size_t size;
    uint64_t moved; /* bytes that the connection has taken so far */
} wk_http2_outbox;

/* Both are false without memory. A part may have been queued then, so give the stream up. */
WK_NODISCARD bool wk_http2_outbox_copy(wk_http2_outbox *outbox, wk_str bytes);

/* Borrows the large pieces and copies the others. release(object) runs once when none is needed
 * any longer, perhaps inside this call, and also if it fails. */
WK_NODISCARD bool wk_http2_outbox_lend(wk_http2_outbox *outbox, const wk_str *pieces, size_t count,
                                       void (*release)(void *object), void *object);

/* Moves the first `size` bytes, which must be there, to the connection. */
void wk_http2_outbox_move(wk_http2_outbox *outbox, size_t size, wk_conn *conn);

/* Drops what is left. conn is NULL once it has closed, and so borrows nothing. */
void wk_http2_outbox_clear(wk_http2_outbox *outbox, wk_conn *conn);
