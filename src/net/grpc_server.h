/* grpc_server.h: the gRPC server. It moves messages and does not look inside them.
 * Thread: the call's loop, for everything here.
 *
 * A call is the handler's from `open` until the handler finishes it or hears `cancel`. After either
 * the handler gets no further event and must not touch the call. No event runs inside a wk_grpc_*
 * function. Deadlines, compression, flow control and broken framing are the server's business. */
#pragma once

#include "net/grpc_inbox.h"
#include "net/http2_keepalive.h"
#include "net/listener.h"
#include "net/visit.h"

/* A call gets no further message while this much of its output waits for the peer. */
#define WK_GRPC_HIGH_WATER ((size_t)1 << 20)

typedef struct wk_grpc_metadata {
    wk_str name; /* in lower case */
    wk_str value;
    const struct wk_grpc_metadata *next;
} wk_grpc_metadata;

typedef struct wk_grpc_call wk_grpc_call;

typedef struct {
    /* A unary call has exactly one message, which comes after the peer has finished sending. */
    void (*message)(wk_grpc_call *call, wk_grpc_message message);

    /* The peer has reset the call or gone, its deadline has passed, or it broke the protocol. */
    void (*cancel)(wk_grpc_call *call);

    /* Both NULL for a unary call. `end` follows the peer's last message; `drain` says that the
     * server is shutting down and waits for this call. */
    void (*end)(wk_grpc_call *call);
    void (*drain)(wk_grpc_call *call);
} wk_grpc_events;

struct wk_grpc_call {
    /* Read only. All text lasts as long as the call. */
    wk_loop *loop;
    void *context;                    /* the server's */
    wk_str path;                      /* such as "/grpc.health.v1.Health/Check" */
    const wk_grpc_metadata *metadata; /* in order, without the protocol's own headers */
    uint64_t deadline_ns;             /* as wk_now_ns counts; 0 for none */
    wk_visit *visit;                  /* NULL without an access log */

    /* For `open` to set: the events, and a zlib level if replies are to be compressed for a peer
     * that accepts it. */
    const wk_grpc_events *events;
    int compression_level;
    size_t max_message_size; /* starts as the server's limit, and may be lowered */

    void *user;
};

/* The context of wk_grpc_protocol: listen with (wk_service){&wk_grpc_protocol, &server}. */
typedef struct {
    /* The headers are in. Sets call->events, or finishes the call. */
    void (*open)(wk_grpc_call *call);
    void *context;
    wk_keepalive keepalive;
    uint64_t read_timeout_ns; /* for a pause inside a message; 0 for no limit */
} wk_grpc_server;

extern const wk_protocol wk_grpc_protocol;

typedef struct {
    const wk_str *pieces; /* at most WK_GRPC_MAX_MESSAGE_SIZE together; the array is copied */
    size_t piece_count;

    /* With `release` set, large pieces are borrowed until it runs: once, on the loop, perhaps
     * inside wk_grpc_send and perhaps after the call is over. Without, all are copied. */
    void (*release)(void *object);
    void *object;
} wk_grpc_reply;

/* Queues one message. Without memory the connection is aborted, and `cancel` follows. */
void wk_grpc_send(wk_grpc_call *call, const wk_grpc_reply *reply);

/* Ends the call; the status follows the messages that are queued. Copies text. */
void wk_grpc_finish(wk_grpc_call *call, wk_grpc_status status, wk_str text);

/* Stops or resumes `message` and `end`. The peer is held back once its window is full. */
void wk_grpc_pause(wk_grpc_call *call, bool paused);

/* Bytes sent that the peer's window or the socket has had no room for. */
size_t wk_grpc_backlog(const wk_grpc_call *call);

/* Bytes sent that wait to be compressed, and so are not yet in the backlog. */
size_t wk_grpc_unpacked(const wk_grpc_call *call);

/* As wk_grpc_finish, but drops both of those, perhaps from the middle of a message on. */
void wk_grpc_cut_short(wk_grpc_call *call, wk_grpc_status status, wk_str text);
