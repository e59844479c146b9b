/* http1.h: the HTTP/1.1 server. Thread: the exchange's loop, unless said otherwise.
 *
 * An exchange is one request and its reply. Its life:
 *   head      the headers are in. The handler may set the body's limit and alignment, or reply.
 *   request   the body is in. The handler now owes exactly one reply, at once or in a later turn.
 *   gone      only if the connection closes while that reply is owed. It is still owed.
 * A connection has one exchange at a time, so pipelined requests are answered in order. After
 * `head` alone nothing is owed: if the body never comes, the exchange just ends.
 *
 * The server holds the exchange until the reply is written. Take a reference to keep the exchange,
 * its arena and its body for longer; these outlive the connection and the loop. */
#pragma once

#include "base/arena.h"
#include "net/listener.h"
#include "net/visit.h"

typedef struct {
    wk_str name;
    wk_str value;
} wk_header;

typedef struct wk_exchange {
    /* Read only. All text lasts as long as the exchange. */
    wk_loop *loop;
    wk_str method;
    wk_str path;              /* as sent, still percent-encoded; no scheme, host or query */
    wk_str query;             /* after the '?' */
    const wk_header *headers; /* names as sent, values trimmed; each is followed by a NUL */
    size_t header_count;
    bool chunked;            /* the body's length is not known before it ends */
    uint64_t content_length; /* 0 if chunked */
    wk_str body;             /* from `request` on; never NULL; followed by 64 readable bytes */
    wk_visit *visit;         /* NULL without an access log, and once the reply is whole */

    /* For `head` to change. */
    uint64_t max_body_size; /* starts as the server's limit; a larger body gets 413 */
    size_t aligned_offset;  /* body.ptr + aligned_offset will be aligned to 64; starts as 0 */

    /* The handler's. The arena starts with some kilobytes that cost no malloc. Any one thread at a
     * time may use it: the server leaves it alone from `request` on. */
    wk_arena arena;
    void *user;

    /* Optional. Runs just before the exchange is freed, on the thread that let go of it last. */
    void (*dispose)(struct wk_exchange *exchange);
} wk_exchange;

typedef struct {
    void (*head)(void *context, wk_exchange *exchange); /* optional */
    void (*request)(void *context, wk_exchange *exchange);
    void (*gone)(void *context, wk_exchange *exchange); /* optional */
} wk_http1_handler;

typedef struct {
    size_t max_header_size;   /* the request line and all headers; more gets 431 */
    uint64_t max_body_size;   /* more gets 413 */
    uint64_t read_timeout_ns; /* for the whole head, and for a pause in a body: 408; 0 for never */
} wk_http1_limits;

#define WK_HTTP1_MAX_HEADERS 256 /* the default of wk_limits.http_headers */
#define WK_HTTP1_DEFAULT_LIMITS                                                                    \
    ((wk_http1_limits){.max_header_size = (size_t)64 << 10,                                        \
                       .max_body_size = INT32_MAX,                                                 \
                       .read_timeout_ns = UINT64_C(60000000000)})

/* The context of wk_http1_protocol: listen with (wk_service){&wk_http1_protocol, &server}. */
typedef struct {
    const wk_http1_handler *handler;
    void *context;
    wk_http1_limits limits;
} wk_http1_server;

extern const wk_protocol wk_http1_protocol;

/* The first header of this name, in any case. Its ptr is NULL if there is none. Thread: any. */
wk_str wk_exchange_header(const wk_exchange *exchange, wk_str name);

/* Thread: any. */
void wk_exchange_ref(wk_exchange *exchange);
void wk_exchange_unref(wk_exchange *exchange);

/* From `request` on: the reply is to be sent even if the peer closes its sending half meanwhile. A
 * peer that has left looks the same, and keeps its connection until then. */
void wk_exchange_insist(wk_exchange *exchange);

/* Whether the connection has closed, so that a reply will be dropped. */
bool wk_exchange_gone(const wk_exchange *exchange);

typedef struct {
    int status;

    /* Copied. The server adds only Content-Length, Connection and a visit's request id. A control
     * character in a value is sent as a space. */
    const wk_header *headers;
    size_t header_count;

    /* The body; left out for HEAD. The array is copied. With `done` set, large pieces are borrowed
     * until it runs; without, all are copied. The exchange's arena lasts until then. */
    const wk_str *pieces;
    size_t piece_count;

    /* Runs once, on the loop, when the reply is written or dropped; perhaps inside the call. */
    void (*done)(wk_exchange *exchange);
} wk_reply;

/* Cannot fail. Without a reference of its own, the handler must not touch the exchange afterwards,
 * except in `done`. A reply from `head` skips `request`; the body is then read and dropped, or the
 * connection closed. */
void wk_exchange_reply(wk_exchange *exchange, const wk_reply *reply);

/* Replies with the body {"error":"MESSAGE"}, as the server does for the errors that it finds. */
void wk_exchange_reply_error(wk_exchange *exchange, int status, wk_str message);

/* ---- A reply whose body comes in parts. From `request` on, in place of wk_exchange_reply. ---- */

/* Sends the status and the headers; reply has no pieces. The reply is still owed, and `gone` may
 * still come, until wk_exchange_end. Not for HEAD. */
void wk_exchange_begin(wk_exchange *exchange, const wk_reply *reply);

/* Queues a copy, however much is waiting: the handler bounds that, by wk_exchange_backlog. */
void wk_exchange_send(wk_exchange *exchange, wk_str part);

/* Bytes that the connection has not yet taken. */
size_t wk_exchange_backlog(const wk_exchange *exchange);

/* Completes the reply, with what follows from wk_exchange_reply. */
void wk_exchange_end(wk_exchange *exchange);
