/* http2.h: the server's side of an HTTP/2 connection that starts without negotiation: nghttp2
 * joined to a wk_conn. Thread: the connection's loop. No event runs inside a wk_http2_* function.
 *
 * Frames are made once a turn, in the connection's `fill`, and only while it is not congested.
 * Without memory the connection is aborted, so nothing here fails. */
#pragma once

#include "base/list.h"
#include "net/http2_keepalive.h"
#include "net/http2_outbox.h"

#include <nghttp2/nghttp2.h>

/* What a peer may send on one stream before it has to wait for wk_http2_consume. */
#define WK_HTTP2_STREAM_WINDOW (4 << 20)

typedef struct {
    const nghttp2_nv *fields;
    size_t count;
} wk_http2_headers;

typedef struct wk_http2 wk_http2;

/* Lives inside its owner, which zeroes it and touches only the first two members. */
typedef struct {
    wk_http2_outbox outbox; /* the reply's body: add to it, then call wk_http2_push */
    size_t wake_below; /* `wake` comes once the outbox has shrunk below this; then it is 0 again */

    wk_http2 *http2;
    int32_t id;
    wk_list link;
    wk_list wake_link;
    wk_http2_headers trailers;
    size_t header_size;
    size_t consumed; /* and not yet given back to the window */
    bool deferred;   /* nghttp2 has found the outbox empty, and waits to be told otherwise */
} wk_http2_stream;

typedef struct {
    /* A request begins. NULL without memory. */
    wk_http2_stream *(*begin)(void *context, wk_loop *loop);

    /* Unchecked: it may hold any byte, and any may be missing or repeated. Checking every byte of
     * headers that are only compared with constants would add a fifth to nghttp2's work. */
    void (*header)(wk_http2_stream *stream, wk_str name, wk_str value);

    /* A read has ended inside its headers. Until `head` no other stream can get a byte. */
    void (*head_waits)(wk_http2_stream *stream);

    /* Headers past wk_limits.grpc_metadata_size, with 32 bytes extra for each, were dropped. */
    void (*head)(wk_http2_stream *stream, bool too_large);
    void (*data)(wk_http2_stream *stream, wk_str bytes);
    void (*end)(wk_http2_stream *stream);

    void (*wake)(wk_http2_stream *stream);
    void (*drain)(wk_http2_stream *stream); /* may come before `head` */

    /* The last event, however the stream ends. */
    void (*closed)(wk_http2_stream *stream);
} wk_http2_events;

/* These three are a wk_protocol's. events, keepalive and context are borrowed for good. */
wk_http2 *wk_http2_accept(wk_conn *conn, const wk_http2_events *events,
                          const wk_keepalive *keepalive, void *context);
bool wk_http2_busy(void *owner);
void wk_http2_drain(void *owner);

wk_conn *wk_http2_conn(const wk_http2_stream *stream);

/* Whether its connection has no other stream. */
bool wk_http2_is_alone(const wk_http2_stream *stream);

/* Lets the peer send as many bytes again as have been dealt with. */
void wk_http2_consume(wk_http2_stream *stream, size_t size);

/* Asks for `wake`, in this turn or the next. */
void wk_http2_wake(wk_http2_stream *stream);

/* Sends the reply's headers, and copies them. Without a body they end the stream. */
void wk_http2_respond(wk_http2_stream *stream, wk_http2_headers headers, bool has_body);

/* After wk_http2_respond: has the outbox sent. */
void wk_http2_push(wk_http2_stream *stream);

/* Ends a reply with a body, once the outbox is empty. Borrows trailers until `closed`. */
void wk_http2_finish(wk_http2_stream *stream, wk_http2_headers trailers);

/* Before wk_http2_finish: forgets the output that the connection has not taken yet. */
void wk_http2_drop_output(wk_http2_stream *stream);

/* Ends the stream at once, with the error CANCEL. */
void wk_http2_reset(wk_http2_stream *stream);

/* Gives the whole connection up; `closed` follows for each of its streams. */
void wk_http2_abort(wk_http2_stream *stream);
