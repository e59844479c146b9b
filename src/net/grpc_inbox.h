/* grpc_inbox.h: puts a call's messages together from bytes that may be split anywhere.
 * Not thread-safe. A zeroed wk_grpc_inbox is ready. */
#pragma once

#include "net/grpc_wire.h"

/* Its end is aligned to WK_BODY_ALIGNMENT, unless it came compressed. An array that comes last in a
 * message is thus aligned for its elements. */
typedef struct {
    void *body; /* the receiver frees it with wk_body_free */
    wk_str data;
    bool is_compressed; /* never so for a call's handler */
} wk_grpc_message;

typedef struct {
    bool has_coding; /* for the owner to set, from grpc-encoding */
    size_t max_size; /* likewise; 0 stands for wk_limits.grpc_message_size */

    char prefix[WK_GRPC_PREFIX_SIZE];
    uint8_t prefix_size;
    char *body;
    size_t start; /* these three are offsets in body */
    size_t next;
    size_t end;
} wk_grpc_inbox;

/* Takes from *bytes up to the end of the next message. out->body stays NULL until that is whole.
 * An error ends the call, with *status. */
WK_NODISCARD wk_error *wk_grpc_inbox_read(wk_grpc_inbox *inbox, wk_str *bytes, wk_grpc_message *out,
                                          wk_grpc_status *status);

/* When no bytes follow: an error if they stopped inside a message. */
WK_NODISCARD wk_error *wk_grpc_inbox_end(const wk_grpc_inbox *inbox);

/* Drops a message that has been begun. */
void wk_grpc_inbox_clear(wk_grpc_inbox *inbox);
