/* grpc_call.h: one call, as the three files behind grpc_server.h share it.
 *   grpc_head.c    its headers
 *   grpc_server.c  its life, and the messages that come in
 *   grpc_reply.c   the messages and the status that go out */
#pragma once

#include "base/arena.h"
#include "net/coding_job.h"
#include "net/grpc_packer.h"
#include "net/grpc_server.h"
#include "net/http2.h"

/* What the headers said, apart from the path and the metadata. */
typedef struct {
    bool is_post;
    bool is_grpc;
    bool out_of_memory;
    bool is_incomplete; /* a read has ended inside them, and they are still coming */
    wk_str timeout;     /* ptr is NULL where a header is absent */
    wk_str encoding;
    wk_str accepted;
    wk_str invalid; /* the name of a header with a byte that HTTP/2 forbids */
    wk_grpc_metadata *last_metadata;
    size_t size;    /* about what keeping them takes */
    size_t counted; /* against the budget, until the stream closes */
} wk_grpc_head;

/* Bytes that came while the call could take no message. The stream's window bounds them. */
typedef struct {
    char *body;
    size_t start;
    size_t end;
} wk_grpc_held;

typedef struct {
    wk_grpc_call call;
    wk_http2_stream stream;
    const wk_grpc_server *server;
    wk_grpc_head head;
    wk_timer deadline;

    /* For a peer that is too slow. It may fire early, so that few events have to move it. */
    wk_timer watch;
    uint64_t pause_due_ns;   /* for the next bytes of a request that has begun */
    uint64_t request_due_ns; /* for all of it; 0 until it has begun */
    uint64_t reply_due_ns;   /* for the peer to take the output up to reply_mark */
    uint64_t reply_mark;

    wk_grpc_inbox inbox;
    wk_grpc_held held;
    wk_coding request_coding;
    void *compressed; /* the body of a message that `decoding` works on; later ones are held */
    wk_coding_job decoding;
    wk_grpc_message only_message; /* of a unary call, until the peer has finished */
    bool paused;
    bool draining;
    bool peer_done;
    bool end_due; /* the peer has finished, and the handler has yet to hear it */

    bool started;           /* the reply's headers are out */
    bool over;              /* its status is decided, and the handler has let go */
    uint8_t trailer_count;  /* of a reply that has started; 0 until its status is decided */
    wk_grpc_packer *packer; /* in the arena; NULL unless the reply is compressed */
    nghttp2_nv trailers[2];
    wk_arena arena;
} wk_grpc_state;

/* Output has been queued: starts the time in which the peer must take it. */
void wk_grpc_watch_reply(wk_grpc_state *state);

void wk_grpc_head_add(wk_grpc_state *state, wk_str name, wk_str value);

/* For headers that are still coming: counts them against the budget. False if it has no room. */
bool wk_grpc_head_count_incomplete(wk_grpc_state *state);

/* Applies the headers, or else ends the call and returns false. *timeout_ns may be WK_NEVER. */
bool wk_grpc_head_apply(wk_grpc_state *state, bool too_large, uint64_t *timeout_ns);

/* Sends the status that ends the call. Only a peer that does not speak gRPC gets an http_status
 * other than "200". */
void wk_grpc_send_status(wk_grpc_state *state, const char *http_status, wk_grpc_status status,
                         wk_str text);
