/* http2_stream.c: turns nghttp2's callbacks into the events of a stream, and a reply into frames.
 * Streams close only inside nghttp2's receive and send calls, or with the connection. */
#include "net/http2_session.h"

#include "net/limits.h"

#define FRAME_HEADER_SIZE 9
#define HEADER_OVERHEAD 32

/* The strain of a read that no honest peer reaches, with every call's headers as large as the table
 * that compresses them. A setting counts for much, since nghttp2 may apply it to each stream. */
#define HONEST_STRAIN ((size_t)32 << 20)
#define STRAIN_OF_SETTING ((size_t)64 << 10)

/* Most streams end before they have used this much of their window, and so never give it back. */
#define CONSUME_STEP ((size_t)256 << 10)

/* A larger reply takes turns with the others, instead of going out in one piece. */
#define LONG_REPLY_SIZE ((size_t)64 << 10)

/* ---- Requests ---- */

/* Returns what nghttp2 expects of a callback. */
static int add_strain(wk_http2 *http2, size_t strain)
{
    http2->strain += strain;
    return http2->strain > HONEST_STRAIN + wk_limits.grpc_metadata_size
               ? NGHTTP2_ERR_CALLBACK_FAILURE
               : 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    wk_http2 *http2 = user;
    http2->receiving = NULL;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    wk_http2_stream *stream = http2->events->begin(http2->context, http2->loop);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->http2 = http2;
    stream->id = frame->hd.stream_id;
    wk_list_append(&http2->streams, &stream->link);
    wk_list_init(&stream->wake_link);
    nghttp2_session_set_stream_user_data(session, stream->id, stream);
    http2->receiving = stream;
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user)
{
    (void)session, (void)frame, (void)flags;
    wk_http2 *http2 = user;
    wk_http2_stream *stream = http2->receiving;
    if (!stream)
        return 0;
    size_t limit = wk_limits.grpc_metadata_size;
    size_t size = name_size + value_size + HEADER_OVERHEAD;
    stream->header_size += size;
    if (stream->header_size <= limit)
        http2->events->header(stream, (wk_str){(const char *)name, name_size},
                              (wk_str){(const char *)value, value_size});
    return stream->header_size > limit * WK_HTTP2_HEADER_FLOOD_FACTOR ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                                      : add_strain(http2, size);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *user)
{
    (void)flags;
    wk_http2 *http2 = user;
    wk_http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        http2->events->data(stream, (wk_str){(const char *)bytes, size});
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static void on_stream_frame(wk_http2 *http2, const nghttp2_frame *frame)
{
    const wk_http2_events *events = http2->events;
    wk_http2_stream *stream =
        nghttp2_session_get_stream_user_data(wk_http2_session(http2), frame->hd.stream_id);
    if (!stream)
        return;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        http2->receiving = NULL;
        events->head(stream, stream->header_size > wk_limits.grpc_metadata_size);
        if (http2->draining)
            events->drain(stream);
    }
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        events->end(stream);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    (void)session;
    wk_http2 *http2 = user;
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        on_stream_frame(http2, frame);
    else if (frame->hd.type == NGHTTP2_PING)
        wk_http2_lifetime_ping(http2, &frame->ping);
    else if (frame->hd.type == NGHTTP2_SETTINGS && http2->phase == WK_HTTP2_GREETING)
        wk_http2_lifetime_greeted(http2);
    return frame->hd.type == NGHTTP2_SETTINGS
               ? add_strain(http2, frame->settings.niv * STRAIN_OF_SETTING)
               : 0;
}

wk_conn *wk_http2_conn(const wk_http2_stream *stream)
{
    return stream->http2->conn;
}

bool wk_http2_is_alone(const wk_http2_stream *stream)
{
    return stream->link.next == stream->link.previous;
}

void wk_http2_consume(wk_http2_stream *stream, size_t size)
{
    stream->consumed += size;
    if (stream->consumed < CONSUME_STEP)
        return;
    wk_http2 *http2 = stream->http2;
    WK_HTTP2_SUBMIT(http2, nghttp2_session_consume_stream(wk_http2_session(http2), stream->id,
                                                          stream->consumed));
    stream->consumed = 0;
}

void wk_http2_wake(wk_http2_stream *stream)
{
    if (wk_list_empty(&stream->wake_link))
        wk_list_append(&stream->http2->waking, &stream->wake_link);
    wk_conn_want_fill(stream->http2->conn);
}

void wk_http2_wake_streams(wk_http2 *http2)
{
    wk_list due;
    wk_list_init(&due);
    wk_list_splice(&due, &http2->waking);
    for (wk_list *link; (link = wk_list_pop(&due));)
        http2->events->wake(WK_CONTAINER_OF(link, wk_http2_stream, wake_link));
}

/* ---- Replies ---- */

static int submit_trailers(wk_http2_stream *stream)
{
    return nghttp2_submit_trailer(wk_http2_session(stream->http2), stream->id,
                                  stream->trailers.fields, stream->trailers.count);
}

/* Sizes the next DATA frame. send_body follows at once, and writes it. */
static ssize_t measure_body(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t limit,
                            uint32_t *flags, nghttp2_data_source *source, void *user)
{
    (void)session, (void)id, (void)buffer, (void)user;
    wk_http2_stream *stream = source->ptr;
    size_t size = WK_MIN(limit, stream->outbox.size);
    if (size == 0) {
        stream->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (size == stream->outbox.size && stream->trailers.count) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (submit_trailers(stream) != 0)
            return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    return (ssize_t)size;
}

static int send_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *frame_header,
                     size_t size, nghttp2_data_source *source, void *user)
{
    (void)session, (void)frame;
    wk_http2 *http2 = user;
    wk_http2_stream *stream = source->ptr;
    wk_conn_write(http2->conn, frame_header, FRAME_HEADER_SIZE);
    wk_http2_outbox_move(&stream->outbox, size, http2->conn);
    if (stream->outbox.size < stream->wake_below) {
        stream->wake_below = 0;
        wk_http2_wake(stream);
    }
    return wk_conn_congested(http2->conn) ? NGHTTP2_ERR_PAUSE : 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    wk_http2 *http2 = user;
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        wk_http2_lifetime_sent_goaway(http2);
    /* The reply is complete before the request: tell the peer to save itself the rest. */
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(session, id) == 0)
        WK_HTTP2_SUBMIT(
            http2, nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR));
    return 0;
}

void wk_http2_respond(wk_http2_stream *stream, wk_http2_headers headers, bool has_body)
{
    wk_http2 *http2 = stream->http2;
    nghttp2_data_provider body = {.source.ptr = stream, .read_callback = measure_body};
    WK_HTTP2_SUBMIT(http2,
                    nghttp2_submit_response(wk_http2_session(http2), stream->id, headers.fields,
                                            headers.count, has_body ? &body : NULL));
}

void wk_http2_push(wk_http2_stream *stream)
{
    wk_http2 *http2 = stream->http2;
    if (stream->outbox.size > LONG_REPLY_SIZE) {
        nghttp2_extpri in_turns = {.urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
        WK_HTTP2_SUBMIT(http2, nghttp2_session_change_extpri_stream_priority(
                                   wk_http2_session(http2), stream->id, &in_turns, 1));
    }
    if (stream->deferred) {
        stream->deferred = false;
        WK_HTTP2_SUBMIT(http2, nghttp2_session_resume_data(wk_http2_session(http2), stream->id));
    }
}

void wk_http2_drop_output(wk_http2_stream *stream)
{
    wk_http2_outbox_clear(&stream->outbox, stream->http2->conn);
}

void wk_http2_finish(wk_http2_stream *stream, wk_http2_headers trailers)
{
    stream->trailers = trailers;
    /* Not left to measure_body, which is not asked while the peer's window is shut. */
    if (stream->outbox.size == 0)
        WK_HTTP2_SUBMIT(stream->http2, submit_trailers(stream));
}

/* ---- Ends ---- */

void wk_http2_reset(wk_http2_stream *stream)
{
    wk_http2 *http2 = stream->http2;
    WK_HTTP2_SUBMIT(http2, nghttp2_submit_rst_stream(wk_http2_session(http2), NGHTTP2_FLAG_NONE,
                                                     stream->id, NGHTTP2_CANCEL));
}

void wk_http2_abort(wk_http2_stream *stream)
{
    wk_conn_abort(stream->http2->conn);
}

static void close_stream(wk_http2_stream *stream, wk_conn *conn)
{
    wk_http2 *http2 = stream->http2;
    if (http2->receiving == stream)
        http2->receiving = NULL;
    wk_list_remove(&stream->link);
    wk_list_remove(&stream->wake_link);
    wk_http2_outbox_clear(&stream->outbox, conn);
    http2->events->closed(stream);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t error_code, void *user)
{
    (void)error_code;
    wk_http2 *http2 = user;
    wk_http2_stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        close_stream(stream, http2->conn);
    return 0;
}

void wk_http2_close_streams(wk_http2 *http2)
{
    for (wk_list *link; (link = wk_list_pop(&http2->streams));)
        close_stream(WK_CONTAINER_OF(link, wk_http2_stream, link), NULL);
}

void wk_http2_set_stream_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_body);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}
