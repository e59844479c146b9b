/* grpc_wire.h: what gRPC adds to HTTP/2, for servers and clients alike: status codes, the prefix of
 * a message, and the values of its headers. Nothing here keeps state. */
#pragma once

#include "base/buf.h"
#include "net/compress.h"

typedef enum {
    WK_GRPC_OK,
    WK_GRPC_CANCELLED,
    WK_GRPC_UNKNOWN,
    WK_GRPC_INVALID_ARGUMENT,
    WK_GRPC_DEADLINE_EXCEEDED,
    WK_GRPC_NOT_FOUND,
    WK_GRPC_ALREADY_EXISTS,
    WK_GRPC_PERMISSION_DENIED,
    WK_GRPC_RESOURCE_EXHAUSTED,
    WK_GRPC_FAILED_PRECONDITION,
    WK_GRPC_ABORTED,
    WK_GRPC_OUT_OF_RANGE,
    WK_GRPC_UNIMPLEMENTED,
    WK_GRPC_INTERNAL,
    WK_GRPC_UNAVAILABLE,
    WK_GRPC_DATA_LOSS,
    WK_GRPC_UNAUTHENTICATED,
} wk_grpc_status;

/* ---- Messages: each follows a flag that says whether it is compressed, and its size ---- */

#define WK_GRPC_PREFIX_SIZE ((size_t)5)
#define WK_GRPC_MAX_MESSAGE_SIZE ((size_t)INT32_MAX)

static inline void wk_grpc_prefix_write(char *prefix, bool compressed, uint32_t size)
{
    prefix[0] = (char)compressed;
    for (int i = 1; i < 5; i++)
        prefix[i] = (char)(size >> (32 - 8 * i));
}

static inline uint32_t wk_grpc_prefix_size(const char *prefix)
{
    const uint8_t *bytes = (const uint8_t *)prefix;
    return (uint32_t)bytes[1] << 24 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 8 | bytes[4];
}

/* ---- Headers ---- */

/* Whether a content-type is application/grpc, with or without a suffix such as "+proto". */
bool wk_grpc_is_content_type(wk_str value);

/* Reads grpc-timeout, such as "250m". One too long to count becomes WK_NEVER. */
WK_NODISCARD bool wk_grpc_timeout_parse(wk_str value, uint64_t *out_ns);

/* The longest grpc-message that is sent. Clients drop trailers of 8 KiB and more. */
#define WK_GRPC_MAX_STATUS_SIZE ((size_t)4096)

/* Writes text as a grpc-message of at most WK_GRPC_MAX_STATUS_SIZE bytes, and returns its size.
 * What is not UTF-8 becomes U+FFFD; a text that is cut ends in "...". */
size_t wk_grpc_status_encode(wk_str text, char *out);

/* The reverse. A broken escape stays as it is, as the protocol asks. */
void wk_grpc_status_decode(wk_str value, wk_buf *out);

/* A coding's name in grpc-encoding, and the reverse, which is false also for "identity". */
wk_str wk_grpc_coding_name(wk_coding coding);
WK_NODISCARD bool wk_grpc_coding_parse(wk_str name, wk_coding *out);

/* Chooses from the list in grpc-accept-encoding; false if it has no coding of ours. */
WK_NODISCARD bool wk_grpc_coding_choose(wk_str accepted, wk_coding *out);
