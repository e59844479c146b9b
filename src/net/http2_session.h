/* http2_session.h: one HTTP/2 connection, as the three files behind http2.h share it.
 *   http2_session.c   its bytes, in and out
 *   http2_stream.c    its streams
 *   http2_lifetime.c  its pings, its age and its farewell */
#pragma once

#include "net/http2.h"
#include "net/http2_memory.h"

/* Compressed headers can name much with few bytes. Far past the limit they are not even read. */
#define WK_HTTP2_HEADER_FLOOD_FACTOR 16

typedef enum {
    WK_HTTP2_GREETING, /* the peer's preface is not in, and nothing is written until it is */
    WK_HTTP2_OPEN,
    WK_HTTP2_WARNED,  /* a first GOAWAY asks the peer to start no more streams */
    WK_HTTP2_LEAVING, /* the second has named the last stream that counts */
} wk_http2_phase;

struct wk_http2 {
    wk_conn *conn;
    wk_loop *loop;
    nghttp2_session *session; /* take it from wk_http2_session */
    const wk_http2_events *events;
    void *context;
    wk_http2_phase phase;
    bool paused;
    bool draining;

    wk_list streams;
    wk_list waking;
    wk_http2_stream *receiving; /* the stream whose headers are coming in */
    size_t strain;              /* what the bytes of this read have cost, in bytes of headers */

    /* A session that has not been used from one firing of `rest` to the next is packed. */
    wk_http2_memory memory;
    wk_timer rest;
    bool is_used;

    const wk_keepalive *keepalive;
    uint64_t heard_ns;  /* when the peer last sent anything */
    uint64_t pinged_ns; /* when it was last asked to */
    wk_timer silence;
    wk_timer age;
    wk_timer farewell;
};

void wk_http2_rouse(wk_http2 *http2);

/* Good until the current callback of the loop returns. */
static inline nghttp2_session *wk_http2_session(wk_http2 *http2)
{
    if (!http2->is_used)
        wk_http2_rouse(http2);
    return http2->session;
}

static inline void wk_http2_submitted(wk_http2 *http2, int result)
{
    if (result <= NGHTTP2_ERR_FATAL)
        wk_conn_abort(http2->conn);
    else
        wk_conn_want_fill(http2->conn);
}

/* Makes an nghttp2_submit_* call or its like, and has what it queued written. After a fatal error a
 * session may only be deleted, so on a connection that is closing the call is left out. */
#define WK_HTTP2_SUBMIT(http2, call)                                                               \
    (wk_conn_closing((http2)->conn) ? (void)0 : wk_http2_submitted(http2, call))

void wk_http2_set_stream_callbacks(nghttp2_session_callbacks *callbacks);
void wk_http2_wake_streams(wk_http2 *http2);

/* When the connection has closed. */
void wk_http2_close_streams(wk_http2 *http2);

void wk_http2_lifetime_init(wk_http2 *http2);
void wk_http2_lifetime_greeted(wk_http2 *http2);
void wk_http2_lifetime_sent_goaway(wk_http2 *http2);
void wk_http2_lifetime_ping(wk_http2 *http2, const nghttp2_ping *ping);
void wk_http2_lifetime_fini(wk_http2 *http2);
