/* grpc_reply.c: what a call sends: headers with its first message, messages, and a status. */
#include "net/grpc_call.h"

#define MAX_REPLY_HEADERS 6

/* name is a literal. The value is copied on submission, unless it is one too. */
static nghttp2_nv field(wk_str name, wk_str value, bool is_literal)
{
    uint8_t flags = NGHTTP2_NV_FLAG_NO_COPY_NAME | (is_literal ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0);
    return (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len, flags};
}

static size_t first_headers(const wk_grpc_state *state, const char *http_status, nghttp2_nv *out)
{
    size_t count = 0;
    out[count++] = field(WK_STR(":status"), wk_str_of(http_status), true);
    out[count++] = field(WK_STR("content-type"), WK_STR("application/grpc"), true);
    /* The protocol requires this list only for a peer that compresses. */
    if (state->head.encoding.ptr)
        out[count++] = field(WK_STR("grpc-accept-encoding"), WK_STR("identity,deflate,gzip"), true);
    if (state->call.visit) {
        out[count] =
            field(WK_STR(WK_REQUEST_ID_HEADER), wk_visit_request_id(state->call.visit), false);
        out[count++].flags |= NGHTTP2_NV_FLAG_NO_INDEX;
    }
    return count;
}

static void queue_message(wk_grpc_state *state, const wk_grpc_reply *reply, size_t size,
                          bool compressed)
{
    wk_http2_outbox *outbox = &state->stream.outbox;
    char prefix[WK_GRPC_PREFIX_SIZE];
    wk_grpc_prefix_write(prefix, compressed, (uint32_t)size);
    bool queued = wk_http2_outbox_copy(outbox, (wk_str){prefix, sizeof prefix});
    if (reply->release) {
        queued &= wk_http2_outbox_lend(outbox, reply->pieces, reply->piece_count, reply->release,
                                       reply->object);
    } else {
        for (size_t i = 0; i < reply->piece_count && queued; i++)
            queued = wk_http2_outbox_copy(outbox, reply->pieces[i]);
    }
    if (!queued) {
        wk_http2_abort(&state->stream);
        return;
    }
    wk_http2_push(&state->stream);
    wk_grpc_watch_reply(state);
}

/* The status waits for the last message. */
static void finish_if_packed(wk_grpc_state *state)
{
    if (state->trailer_count && wk_grpc_packer_is_idle(state->packer))
        wk_http2_finish(&state->stream, (wk_http2_headers){state->trailers, state->trailer_count});
}

static void on_packed(void *owner, const wk_grpc_reply *message, size_t size, bool is_compressed)
{
    queue_message(owner, message, size, is_compressed);
    finish_if_packed(owner);
}

/* Without memory for a packer, the messages go out as they are. */
static void start_reply(wk_grpc_state *state)
{
    int level = state->call.compression_level;
    nghttp2_nv fields[MAX_REPLY_HEADERS];
    size_t count = first_headers(state, "200", fields);
    wk_coding coding;
    if (level && wk_grpc_coding_choose(state->head.accepted, &coding) &&
        (state->packer = wk_arena_array(&state->arena, 1, sizeof *state->packer))) {
        wk_grpc_packer_init(state->packer, coding, level, on_packed, state);
        fields[count++] = field(WK_STR("grpc-encoding"), wk_grpc_coding_name(coding), true);
    }
    state->started = true;
    wk_http2_respond(&state->stream, (wk_http2_headers){fields, count}, true);
}

void wk_grpc_send(wk_grpc_call *call, const wk_grpc_reply *reply)
{
    wk_grpc_state *state = WK_CONTAINER_OF(call, wk_grpc_state, call);
    if (!state->started)
        start_reply(state);
    size_t size = 0;
    for (size_t i = 0; i < reply->piece_count; i++)
        size += reply->pieces[i].len;
    wk_visit_count(call->visit, 0, size);
    if (!state->packer)
        queue_message(state, reply, size, false);
    else if (!wk_grpc_packer_add(state->packer, reply, size))
        wk_http2_abort(&state->stream);
}

size_t wk_grpc_backlog(const wk_grpc_call *call)
{
    return WK_CONTAINER_OF(call, const wk_grpc_state, call)->stream.outbox.size;
}

size_t wk_grpc_unpacked(const wk_grpc_call *call)
{
    const wk_grpc_packer *packer = WK_CONTAINER_OF(call, const wk_grpc_state, call)->packer;
    return packer ? packer->backlog : 0;
}

/* Without memory the text is left out: the status alone still ends the call. */
static WK_COLD size_t add_status_text(wk_grpc_state *state, wk_str text, nghttp2_nv *out)
{
    char encoded[WK_GRPC_MAX_STATUS_SIZE];
    size_t size = wk_grpc_status_encode(text, encoded);
    const char *kept = wk_arena_copy(&state->arena, encoded, size);
    if (!kept)
        return 0;
    *out = field(WK_STR("grpc-message"), (wk_str){kept, size}, false);
    out->flags |= NGHTTP2_NV_FLAG_NO_INDEX;
    return 1;
}

void wk_grpc_send_status(wk_grpc_state *state, const char *http_status, wk_grpc_status status,
                         wk_str text)
{
    static const char *const numbers[] = {"0", "1",  "2",  "3",  "4",  "5",  "6",  "7", "8",
                                          "9", "10", "11", "12", "13", "14", "15", "16"};
    state->over = true;
    /* The status may wait long for its peer, so input is freed sooner: not here, under its reader.
     */
    if (state->inbox.body || state->held.body || state->compressed)
        wk_http2_wake(&state->stream);
    state->trailers[0] = field(WK_STR("grpc-status"), wk_str_of(numbers[status]), true);
    size_t count = 1 + (text.len ? add_status_text(state, text, &state->trailers[1]) : 0);
    if (state->started) {
        state->trailer_count = (uint8_t)count;
        finish_if_packed(state);
    } else {
        nghttp2_nv fields[MAX_REPLY_HEADERS];
        size_t first = first_headers(state, http_status, fields);
        memcpy(fields + first, state->trailers, count * sizeof *fields);
        wk_http2_respond(&state->stream, (wk_http2_headers){fields, first + count}, false);
    }
    if (text.len)
        wk_visit_note(state->call.visit, WK_VISIT_ERROR, text);
    wk_visit_end(&state->call.visit, (int)status);
}

void wk_grpc_finish(wk_grpc_call *call, wk_grpc_status status, wk_str text)
{
    wk_grpc_send_status(WK_CONTAINER_OF(call, wk_grpc_state, call), "200", status, text);
}

void wk_grpc_cut_short(wk_grpc_call *call, wk_grpc_status status, wk_str text)
{
    wk_grpc_state *state = WK_CONTAINER_OF(call, wk_grpc_state, call);
    wk_grpc_packer_clear(state->packer);
    wk_http2_drop_output(&state->stream);
    wk_grpc_finish(call, status, text);
}
