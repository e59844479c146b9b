/* dialect.h: how each protocol writes a request and reads its reply. No I/O; private to the client
 * and its tests. */
#pragma once

#include "client/client.h"

typedef enum {
    WK_QUERY_METADATA,
    WK_QUERY_CONFIG,
    WK_QUERY_STATISTICS,
} wk_query;

typedef struct {
    const wk_channel_kind *channel;
    uint16_t default_port;

    /* The transfer borrows from text and arena. */
    wk_error *(*write_query)(wk_query query, wk_model_name model, wk_buf *text, wk_arena *arena,
                             wk_transfer *transfer);
    wk_error *(*read_query)(wk_query query, const wk_transfer *transfer, wk_arena *arena,
                            ProtobufCMessage **out);

    /* The same for registering a region of shared memory, or for unregistering it. */
    wk_error *(*write_region)(const wk_client_region *region, bool registers, wk_buf *text,
                              wk_arena *arena, wk_transfer *transfer);

    /* The server's refusal, if a reply that came whole holds one. */
    wk_error *(*check_reply)(const wk_transfer *transfer);

    /* Fills in the inference's transfer, using its envelope and arena. */
    wk_error *(*write_inference)(wk_inference *inference);

    /* Fills in its outputs. */
    wk_error *(*read_inference)(wk_inference *inference);
} wk_dialect;

extern const wk_dialect wk_http_dialect;
extern const wk_dialect wk_grpc_dialect;

/* An error with the server's words, unless the reply has status 200. */
WK_NODISCARD wk_error *wk_http_check_status(const wk_transfer *transfer);

static inline bool wk_has_text(const char *text)
{
    return text && *text;
}

/* NULL for a tensor that travels in the message. */
static inline const wk_client_span *wk_span_at(const wk_client_span *spans, size_t index)
{
    return spans && spans[index].region ? &spans[index] : NULL;
}

static inline wk_error *wk_bad_reply(const char *what)
{
    return wk_errorf(WK_INTERNAL, "the server's reply is not valid: %s", what);
}
