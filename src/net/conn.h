/* conn.h: a connection, as a protocol sees it. Thread: its loop's, for everything here.
 *
 * Writes are queued, and go out with one system call at the end of the turn. No event and no done
 * callback ever runs inside a wk_conn_* call. Once a connection is closing, for whatever reason,
 * every call is harmless and writes are dropped, so a protocol needs no error path but `closed`. */
#pragma once

#include "base/str.h"
#include "net/loop.h"
#include "net/transport.h"

typedef struct wk_conn wk_conn;

/* A protocol should produce no more output while wk_conn_congested. */
#define WK_CONN_HIGH_WATER ((size_t)256 << 10)

typedef struct {
    /* Call wk_conn_read, once or a few times. It comes again next turn while bytes are left. */
    void (*readable)(void *owner);

    /* Optional. Comes once at the end of a turn in which wk_conn_want_fill was called, just before
     * the write: the place to turn a turn's worth of replies into bytes. */
    void (*fill)(void *owner);

    /* Optional. The connection was congested, and its queue is now empty. */
    void (*writable)(void *owner);

    /* The last event, after every done callback. The connection is freed when it returns.
     * It comes promptly when the peer closes or fails, also while reading is paused. */
    void (*closed)(void *owner);
} wk_conn_events;

typedef struct {
    const wk_transport *transport; /* NULL for plain */
    void *transport_state;
    uint64_t write_timeout_ns; /* abort if the peer takes no output for this long; 0 for never */
    uint64_t handshake_timeout_ns; /* 0 for never */

    /* Optional. Runs just before `closed`, if the transport broke or its handshake took too long.
     */
    void (*failed)(void *context, const char *reason);
    void *context;
    wk_task *freed; /* optional; runs once the connection is gone, after `closed` */
} wk_conn_config;

/* Takes fd, a connected non-blocking socket, on success. Servers get theirs from a listener. */
WK_NODISCARD wk_error *wk_conn_new(wk_loop *loop, int fd, const wk_conn_config *config,
                                   wk_conn **out);

/* Starts reading. Borrows events and owner until `closed`. */
void wk_conn_start(wk_conn *conn, const wk_conn_events *events, void *owner);

wk_loop *wk_conn_loop(const wk_conn *conn);

/* Such as "[::1]:50412" or "unix"; empty if that cannot be told. The first call asks the system.
 * Borrowed from the connection. */
wk_str wk_conn_peer(wk_conn *conn);

/* In plain text, one system call. Returns how many bytes came: 0 if there are none now, or if the
 * peer has gone, and then `closed` follows. A count below size means that another read would find
 * nothing. */
size_t wk_conn_read(wk_conn *conn, void *buffer, size_t size);

/* Stops or resumes `readable`. A change costs a system call, so pause only under pressure. */
void wk_conn_pause(wk_conn *conn, bool paused);

/* While it is kept open, the end of the peer's input does not close the connection, since the peer
 * may still be reading. That is made up for when it is no longer kept. */
void wk_conn_keep_open(wk_conn *conn, bool kept);

/* Queues a copy. Without memory the connection is aborted. */
void wk_conn_write(wk_conn *conn, const void *bytes, size_t size);

/* Queues bytes without copying them, unless they are few. They must stay until the done callback
 * of a later wk_conn_after_write, or until `closed`. */
void wk_conn_lend(wk_conn *conn, const void *bytes, size_t size);

/* Lives inside its owner, which sets done. */
typedef struct wk_write_mark {
    void (*done)(struct wk_write_mark *mark);
    struct wk_write_mark *next;
    uint64_t position;
} wk_write_mark;

/* Calls done once all that was queued before has been written or dropped. Cannot fail. Marks are
 * done in order; done may free its mark. */
void wk_conn_after_write(wk_conn *conn, wk_write_mark *mark);

/* Asks for `fill` at the end of this turn; from inside `fill`, at the end of the next. */
void wk_conn_want_fill(wk_conn *conn);

/* Bytes queued and not yet written. */
size_t wk_conn_backlog(const wk_conn *conn);

/* Whether the backlog has reached WK_CONN_HIGH_WATER since the queue was last empty. If so,
 * `writable` will come. */
bool wk_conn_congested(const wk_conn *conn);

/* Whether the connection is on its way to `closed`, the only event that is still to come. */
bool wk_conn_closing(const wk_conn *conn);

/* Whether the peer's input has been read to its end, as opposed to a reset or an abort. */
bool wk_conn_peer_done(const wk_conn *conn);

/* Writes what is queued and closes, in a way that does not cost the peer the last bytes. */
void wk_conn_close(wk_conn *conn);

/* The same for a peer that is probably still sending: what it sends is read and dropped for a
 * while, since a reset would make it miss the reply. */
void wk_conn_linger(wk_conn *conn);

/* Drops what is queued and closes. Also frees a connection that was never started. */
void wk_conn_abort(wk_conn *conn);
