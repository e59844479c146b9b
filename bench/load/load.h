/* load.h: a closed-loop load generator that compares every reply with the expected bytes.
 * One thread. A protocol turns calls into bytes and back; main.c owns sockets and the clock.
 * It does as little as it can for a call, so that the server is the limit. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define LOAD_MAX_STREAMS 128

typedef struct {
    wk_buf request; /* HTTP: the whole request. gRPC: the message with its five-byte prefix */
    wk_buf reply;   /* HTTP: the body. gRPC: as above */
} exchange;

typedef struct {
    const exchange *exchange; /* NULL when no call is in flight here */
    uint64_t start_ns;
    uint32_t stream;
    int64_t window;
    size_t sent;
    size_t matched;
} call;

typedef struct {
    int socket;
    bool awaits_room;
    wk_buf in;
    wk_buf out;
    size_t flushed;
    size_t call_count;
    call calls[LOAD_MAX_STREAMS];

    /* HTTP/2 only */
    uint32_t next_stream;
    int64_t window;
    int64_t stream_window;
    size_t unacknowledged;
} connection;

typedef struct {
    const char *name;
    size_t max_streams;
    void (*greet)(connection *conn); /* may be NULL */
    void (*send)(connection *conn, call *started);
    /* Handles the first reply or frame in `bytes`. Sets *used to 0 if that is not whole yet, and
     * *finished if it completed a call with the right answer. */
    wk_error *(*receive)(connection *conn, wk_str bytes, size_t *used, call **finished);
} protocol;

extern const protocol http_protocol;
extern const protocol grpc_protocol;
