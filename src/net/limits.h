/* limits.h: the bounds on what one request or one connection may ask for. docs/limits.md lists them
 * with their flags. They are the process's: the program sets them before any loop starts, and from
 * then on every thread only reads them. */
#pragma once

#include "base/clock.h"

/* Arrays on the stack have these sizes, so the two limits can only be lowered. */
#define WK_MOST_NESTING 256
#define WK_MOST_DIMENSIONS 64

typedef struct {
    size_t nesting;    /* of JSON's arrays and objects in one value */
    size_t dimensions; /* of an input */
    size_t tensors;    /* inputs of a request; also its requested outputs */
    size_t parameters; /* of a request */
    size_t expansion; /* of compressed data beyond WK_FREE_EXPANSION, as a factor; 0 for no limit */

    size_t http_headers;
    size_t grpc_message_size; /* of a request, also once decompressed */
    size_t grpc_metadata_size;
    size_t grpc_streams; /* calls on one connection */

    size_t stream_backlog;     /* bytes of one stream's replies that its client has not read */
    size_t stream_patience_ms; /* for which that client may hold a decoupled model */
    size_t connection_wait_ms; /* at a port that is full; 0 for the default of waiting_room.h */
    size_t request_secs;       /* to send a whole body or message; 0 for no limit */
    size_t reply_secs;         /* to read a whole reply; 0 for no limit */
} wk_limit_set;

/* Starts with the defaults. */
extern wk_limit_set wk_limits;

/* When a time limit that starts at start_ns ends. */
static inline uint64_t wk_limit_deadline(uint64_t start_ns, size_t secs)
{
    return secs ? wk_time_after(start_ns, secs, WK_SECOND) : WK_NEVER;
}
