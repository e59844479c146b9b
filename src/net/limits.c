/* limits.c: see limits.h. */
#include "net/limits.h"

wk_limit_set wk_limits = {
    .nesting = WK_MOST_NESTING,
    .dimensions = WK_MOST_DIMENSIONS,
    .tensors = 4096,
    .parameters = 1024,
    .expansion = 100,
    .http_headers = 256,
    .grpc_message_size = INT32_MAX,
    .grpc_metadata_size = (size_t)64 << 10,
    .grpc_streams = 4096,
    .stream_backlog = (size_t)1 << 30,
    .stream_patience_ms = 5000,
    .request_secs = 3600,
    .reply_secs = 3600,
};
