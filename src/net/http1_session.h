/* http1_session.h: the inside of a connection and its exchange, for http1.c and http1_stream.c. */
#pragma once

#include "base/buf.h"
#include "net/http1.h"
#include "net/http1_parser.h"

#include <stdatomic.h>

/* In the access log, for a caller that left before its reply; nginx logs the same. */
#define WK_HTTP1_CALLER_LEFT 499

typedef enum {
    READING_HEAD,
    READING_BODY,
    READING_CHUNKS,
    SKIPPING_BODY, /* of a request that has its reply */
    AWAITING_REPLY,
} session_state;

typedef struct http_session http_session;

typedef struct {
    wk_exchange shown;
    atomic_uint references; /* acquire and release on the way down, so the last sees all writes */
    http_session *session;  /* NULL once there is a reply or the connection has closed */
    bool gone;
    void *large_body;
    size_t counted; /* of a large head, against the budget */
    wk_conn *conn;  /* while `unread` runs */
    wk_timer unread;
    wk_write_mark written;
    void (*done)(wk_exchange *exchange);
    _Alignas(WK_ARENA_ALIGNMENT) char arena_storage[];
} http_exchange;

struct http_session {
    const wk_http1_server *server;
    wk_conn *conn;
    wk_loop *loop;
    session_state state;
    bool parsing;
    bool draining;
    wk_buf stash;
    size_t stash_start;
    size_t counted;        /* of the stash, against the budget */
    size_t head_read_size; /* see expect_another */
    wk_timer timer;

    /* The request in progress. */
    wk_http1_scan scan;
    wk_http1_head head;
    http_exchange *exchange;
    wk_visit *visit; /* may be NULL; there is one also for a head that is refused */
    wk_http1_chunks chunks;
    uint64_t body_left;
    uint64_t body_due_ns; /* 0 until the body has been waited for */
};

static inline http_exchange *wk_http1_whole(const wk_exchange *shown)
{
    return WK_CONTAINER_OF(shown, http_exchange, shown);
}

/* For an exchange's mark `written`: tells the handler, and lets go of the exchange. */
void wk_http1_on_written(wk_write_mark *mark);

/* Has that run once conn has written the reply, for which a large one has a time limit. */
void wk_http1_await_written(http_exchange *exchange, wk_conn *conn);

/* Logs the request in progress, if it has a visit. */
void wk_http1_end_visit(http_session *session, int status);

/* The whole reply is queued: turns to the next request, or closes. unread says that some of this
 * one's body is still to come. */
void wk_http1_move_on(http_session *session, bool unread);
