/* listener.h: a TCP port or Unix socket whose connections are spread over a group of loops and
 * handed to a protocol. Thread: one that is not a loop's, for every function here. */
#pragma once

#include "net/conn.h"

/* Each function runs on the connection's loop. */
typedef struct {
    /* Makes the protocol's state for a new connection, calls wk_conn_start with it as the owner,
     * and returns it. Without memory it returns NULL and does not start the connection. */
    void *(*accept)(void *context, wk_conn *conn);

    /* Whether a request has been taken in and its answer is not yet queued in full. */
    bool (*busy)(void *owner);

    /* Finish the requests already taken in, take no more, then wk_conn_close. Comes at most once,
     * and not to a connection that is closing. To abort, the listener calls wk_conn_abort, and the
     * protocol hears `closed` as ever. */
    void (*drain)(void *owner);
} wk_protocol;

/* What to speak on a port. */
typedef struct {
    const wk_protocol *protocol;
    void *context; /* shared by all loops; borrowed until wk_listener_free returns */
} wk_service;

typedef struct {
    const char *address; /* IPv4, IPv6 with or without brackets, a host name, or unix:PATH */
    uint16_t port;       /* 0 lets the system choose */
    bool reuse_port;
    unsigned socket_mode;      /* of a Unix socket's file */
    unsigned max_connections;  /* further ones wait in the system's queue; 0 for no limit */
    uint64_t write_timeout_ns; /* see wk_conn_config */

    const struct wk_tls *tls; /* NULL for plain text; borrowed until wk_listener_free returns */
    bool is_http2;            /* see wk_tls_use */
    uint64_t handshake_timeout_ns;

    /* Optional. Runs on a loop when connections start to wait for want of room or descriptors, and
     * when TLS fails. It does not run often. */
    void (*warn)(const char *message);
} wk_listener_config;

typedef struct wk_listener wk_listener;

/* Binds the port; connections are refused until wk_listener_start. Copies *config. An error names
 * the address and the port. */
WK_NODISCARD wk_error *wk_listener_new(const wk_listener_config *config, wk_listener **out);

/* The port that was bound, and the same as "127.0.0.1:8000" or "[::1]:8000". A Unix socket has the
 * port 0, and the name "unix:PATH". */
uint16_t wk_listener_port(const wk_listener *listener);
const char *wk_listener_name(const wk_listener *listener);

/* Starts to accept. Borrows loops until wk_listener_free returns. */
WK_NODISCARD wk_error *wk_listener_start(wk_listener *listener, wk_loops *loops,
                                         wk_service service);

/* Drains the connections that are busy or have output left. Idle and new ones are still served, so
 * that they can hear that the server is going. */
void wk_listener_drain_busy(wk_listener *listener);

/* Closes the port and drains every connection. */
void wk_listener_drain(wk_listener *listener);

/* Waits until every connection that was told to drain is gone. False once deadline_ns, which may be
 * WK_NEVER, has passed. */
bool wk_listener_wait(wk_listener *listener, uint64_t deadline_ns);

/* Closes the port, aborts the connections and waits until they are gone. Accepts NULL. */
void wk_listener_free(wk_listener *listener);
