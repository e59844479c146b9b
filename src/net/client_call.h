/* client_call.h: the messages of one gRPC call that a client makes, and its outcome. It knows
 * nothing of HTTP/2. Thread: the channel's loop.
 * A unary call has one transfer. A streaming one has a queue of them, answered in order. */
#pragma once

#include "net/client_kind.h"
#include "net/grpc_wire.h"

typedef struct {
    bool streamed;
    wk_list transfers; /* not yet finished */

    wk_transfer *sending; /* the first that is not wholly written, or NULL */
    size_t part;          /* of it: 0 for the prefix, then its pieces */
    size_t part_offset;

    char prefix[WK_GRPC_PREFIX_SIZE]; /* of the message that is coming in */
    size_t prefix_size;
    bool answered; /* a unary call has its message */

    uint64_t http_status;
    uint64_t status;
    bool has_status;
    wk_buf status_text;
} wk_client_call;

void wk_client_call_init(wk_client_call *call, bool streamed);
void wk_client_call_add(wk_client_call *call, wk_transfer *transfer);

/* Copies out the next bytes to send, and returns how many. */
size_t wk_client_call_write(wk_client_call *call, char *out, size_t room);

/* Headers and trailers alike. */
void wk_client_call_header(wk_client_call *call, wk_str name, wk_str value);

/* Finishes each streamed transfer whose reply is now whole. */
WK_NODISCARD wk_error *wk_client_call_read(wk_client_call *call, wk_str data);

/* What it means for the transfers that are left if the server ends the call now. */
WK_NODISCARD wk_error *wk_client_call_outcome(wk_client_call *call);

/* Takes err, which may be NULL, and finishes every transfer with it. */
void wk_client_call_fini(wk_client_call *call, wk_error *err);
