/* load.h: a load generator that compares every reply with the expected bytes.
 * One thread. A protocol turns calls into bytes and back, connection.c moves those, and run.c
 * decides when a call starts. It does as little as it can for a call, so that the server is the
 * limit. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define LOAD_MAX_STREAMS 128
#define LOAD_MAX_CONNECTIONS 1024
#define LOAD_MAX_FILE (1 << 28)

typedef struct {
    wk_buf request; /* HTTP: the whole request. gRPC: the message with its five-byte prefix */
    wk_buf reply;   /* HTTP: the body. gRPC: as above */
    int file;       /* holds the request too */
} exchange;

typedef struct {
    const exchange *exchange; /* NULL when no call is in flight here */
    uint64_t start_ns;
    bool was_refused;
    uint32_t stream;
    int64_t window;
    size_t sent;
    size_t matched;
} call;

typedef struct {
    int socket;
    int poller;
    bool awaits_room;
    bool takes_refusals; /* HTTP only: a 503 finishes a call */
    wk_buf in;
    wk_buf out;
    size_t flushed;
    wk_buf spans; /* parts of files, each due at a place in `out` */
    size_t spans_flushed;
    size_t call_count;
    call calls[LOAD_MAX_STREAMS];

    /* HTTP/2 only */
    uint32_t next_stream;
    uint32_t max_frame;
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

/* An option that was not given is 0. */
typedef struct {
    const protocol *protocol;
    uint64_t port, connections, streams, warmup_ms, measure_ms;
    uint64_t stays_awake; /* polls for replies, so that its own wake-ups are not in the figure */
    uint64_t cooldown_ms; /* how long the load goes on after the measure */
    uint64_t calls;       /* makes exactly so many, whatever the time */
    uint64_t rate;        /* calls a second, whether or not earlier ones have been answered */
    uint64_t goal_us;     /* answers within this time are counted, and the server may refuse */
    exchange *exchanges;
    size_t exchange_count;
} plan;

typedef struct {
    uint64_t elapsed_ns;
    wk_buf latencies_ns; /* of uint64_t, one for each answer */
    wk_buf lags_ns;      /* at a fixed rate, how long after its time each call was sent */
    size_t refused;
    size_t timely;
} tally;

wk_error *load_run(const plan *asked, tally *seen);

wk_error *system_error(const char *what);

/* Connects to a loopback port. connection_close follows, also after a failure. */
wk_error *connection_open(connection *conn, int poller, uint16_t port);
/* Queues a part of a request, after all that is in conn->out. */
void connection_add_request(connection *conn, const exchange *from, size_t offset, size_t size);
wk_error *connection_flush(connection *conn);
/* Appends what has arrived to conn->in. */
wk_error *connection_read(connection *conn);
void connection_close(connection *conn);
