/* client_channel.h: sends requests to one server and gathers the replies, over HTTP/1.1 or gRPC.
 *
 * Any number of requests may be in flight. HTTP opens a connection for each and reuses idle ones;
 * gRPC shares one until that is full. A lost connection fails its requests, which are never sent
 * twice, and the next request connects again. */
#pragma once

#include "base/buf.h"
#include "base/list.h"
#include "net/http1.h"
#include "net/tls.h"

#define WK_CHANNEL_MAX_HEAD_SIZE ((size_t)64 << 10)
#define WK_CHANNEL_MAX_REPLY_SIZE ((size_t)INT32_MAX)

typedef struct wk_channel wk_channel;
typedef struct wk_channel_kind wk_channel_kind;

extern const wk_channel_kind wk_http1_channel;
extern const wk_channel_kind wk_grpc_channel;

/* Any of these asks for TLS, as the URL's scheme can. Each may be NULL. */
typedef struct {
    wk_tls_files files;
    const char *server_name; /* what the certificate must be for, in place of the URL's host */
} wk_channel_tls;

typedef struct {
    const wk_channel_kind *kind;
    const char *url; /* see wk_endpoint_init */
    uint16_t default_port;
    wk_channel_tls tls;
    const wk_header *headers; /* for every request; "Host" replaces the URL's */
    size_t header_count;
    uint64_t timeout_ns;           /* from sending a request to the end of its reply; 0 for never */
    uint32_t calls_per_connection; /* gRPC; 0 for as many as the server allows */
} wk_channel_config;

/* One request and its reply. It lives inside its owner, which zeroes it and fills in the first
 * part. That part and what it points to must stay until done runs. */
typedef struct wk_transfer {
    wk_str path;
    const wk_str *pieces; /* the body or message; over HTTP none means GET */
    size_t piece_count;
    wk_header header; /* HTTP: one more header, if it has a name */
    bool streamed;    /* gRPC: use the channel's one stream, whose replies come in order. All such
                         transfers have the same path, and one that times out fails the others. */
    bool timed;       /* fill in sent_ns and reply_ns */
    void (*done)(struct wk_transfer *transfer); /* runs once, on the loop */

    /* The outcome, which the owner frees with wk_transfer_fini. */
    wk_error *error;   /* no reply came, or a gRPC status other than OK */
    int status;        /* HTTP */
    wk_buf head;       /* HTTP: the status line and the headers */
    wk_buf reply;      /* the body or message */
    uint64_t sent_ns;  /* when the request's last byte was written, or over gRPC framed */
    uint64_t reply_ns; /* when the reply's first byte was read */

    /* The channel's. */
    wk_channel *channel;
    void *carrier;
    wk_list link;
    wk_task task;
    wk_timer timer;
} wk_transfer;

/* Thread: not the loop's. Blocks until the server has accepted a connection. Borrows loop, the
 * headers and the text of tls until wk_channel_free returns. */
WK_NODISCARD wk_error *wk_channel_new(wk_loop *loop, const wk_channel_config *config,
                                      wk_channel **out);

/* Thread: any. Cannot fail, and done never runs inside this call. */
void wk_channel_send(wk_channel *channel, wk_transfer *transfer);

/* Thread: not the loop's. Fails what is in flight with WK_CANCELLED, and what those done callbacks
 * send, and waits until they have stopped sending. Accepts NULL. */
void wk_channel_free(wk_channel *channel);

/* Frees the outcome, and leaves the transfer ready to be sent again. */
void wk_transfer_fini(wk_transfer *transfer);

/* The same, but it keeps its memory for the next reply. */
void wk_transfer_reset(wk_transfer *transfer);
