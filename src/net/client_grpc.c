/* client_grpc.c: a channel's HTTP/2 connections, on nghttp2. A call goes to the first line that has
 * room for it and has had no GOAWAY.
 * A stream is freed as soon as its call has an outcome, so nghttp2's callbacks look it up by id. */
#include "base/clock.h"
#include "net/client_call.h"
#include "net/http2_memory.h"

#include <nghttp2/nghttp2.h>

#define WINDOW_SIZE (16 << 20)

/* How long a closing channel lets the server end the streaming call in an orderly way. */
#define FAREWELL_NS WK_SECOND

typedef struct h2_stream h2_stream;

typedef struct {
    wk_line line;
    nghttp2_session *session;
    wk_http2_memory memory;
    nghttp2_mem allocator; /* on that memory; also for our own part of a stream */
    wk_list streams;
    uint32_t stream_count;
    h2_stream *shared; /* for streamed transfers, once there has been one */
    bool greeted;      /* the server has sent a valid frame */
    bool is_broken;    /* nghttp2 has failed, and the session may only be deleted */
    wk_error *failure; /* why the connection was aborted */
    wk_timer farewell;
} h2_line;

struct h2_stream {
    wk_list link;
    h2_line *h2;
    int32_t id;
    wk_client_call call;
};

static void *allocate(h2_line *h2, size_t count, size_t size)
{
    return h2->allocator.calloc(count, size, h2->allocator.mem_user_data);
}

static void release(h2_line *h2, void *object)
{
    h2->allocator.free(object, h2->allocator.mem_user_data);
}

static void free_line(h2_line *h2)
{
    nghttp2_session_del(h2->session);
    wk_http2_memory_fini(&h2->memory);
    wk_error_free(h2->failure);
    free(h2);
}

static h2_stream *stream_of(nghttp2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session, id);
}

static void end_stream(h2_stream *stream, wk_error *err)
{
    h2_line *h2 = stream->h2;
    if (!h2->is_broken)
        nghttp2_session_set_stream_user_data(h2->session, stream->id, NULL);
    wk_list_remove(&stream->link);
    h2->stream_count--;
    if (h2->shared == stream)
        h2->shared = NULL;
    if (h2->line.channel->closing)
        wk_conn_abort(h2->line.conn);
    wk_client_call_fini(&stream->call, err);
    release(h2, stream);
}

static void reset_stream(h2_stream *stream, nghttp2_error_code reason, wk_error *err)
{
    h2_line *h2 = stream->h2;
    if (!wk_conn_closing(h2->line.conn) &&
        nghttp2_submit_rst_stream(h2->session, NGHTTP2_FLAG_NONE, stream->id, reason))
        wk_conn_abort(h2->line.conn);
    wk_conn_want_fill(h2->line.conn);
    end_stream(stream, err);
}

/* ---- nghttp2's callbacks ---- */

static ssize_t provide_data(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *user)
{
    (void)source;
    const h2_line *h2 = user;
    h2_stream *stream = stream_of(session, id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    size_t size = wk_client_call_write(&stream->call, (char *)out, room);
    if (!stream->call.sending && (!stream->call.streamed || h2->line.channel->closing))
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    else if (size == 0)
        return NGHTTP2_ERR_DEFERRED;
    return (ssize_t)size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user)
{
    (void)flags;
    (void)user;
    h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream)
        wk_client_call_header(&stream->call, (wk_str){(const char *)name, name_size},
                              (wk_str){(const char *)value, value_size});
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *user)
{
    (void)flags;
    (void)user;
    h2_stream *stream = stream_of(session, id);
    wk_error *err =
        stream ? wk_client_call_read(&stream->call, (wk_str){(const char *)data, size}) : NULL;
    if (err)
        reset_stream(stream, NGHTTP2_CANCEL, err);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    h2_line *h2 = user;
    h2->greeted = true;
    h2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) ||
        !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    wk_error *err = wk_client_call_outcome(&stream->call);
    if (nghttp2_session_get_stream_local_close(session, stream->id) == 1)
        end_stream(stream, err);
    else
        reset_stream(stream, NGHTTP2_NO_ERROR, err);
    return 0;
}

/* Only a stream that was refused has surely not run, so only that invites another try. */
static wk_code code_of_reset(uint32_t reason)
{
    if (reason == NGHTTP2_REFUSED_STREAM)
        return WK_UNAVAILABLE;
    return reason == NGHTTP2_CANCEL ? WK_CANCELLED : WK_INTERNAL;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t reason, void *user)
{
    const h2_line *h2 = user;
    h2_stream *stream = stream_of(session, id);
    if (stream)
        end_stream(stream,
                   wk_errorf(code_of_reset(reason), "%s dropped the call (%s)",
                             h2->line.channel->endpoint.authority, nghttp2_http2_strerror(reason)));
    return 0;
}

/* ---- The connection's events ---- */

static void give_up(h2_line *h2, ssize_t reason)
{
    h2->is_broken = true;
    if (!h2->failure && h2->greeted)
        h2->failure =
            wk_errorf(WK_INTERNAL, "the HTTP/2 connection to %s failed: %s",
                      h2->line.channel->endpoint.authority, nghttp2_strerror((int)reason));
    wk_conn_abort(h2->line.conn);
}

static void on_readable(void *owner)
{
    h2_line *h2 = WK_CONTAINER_OF(owner, h2_line, line);
    char *scratch = wk_loop_scratch(h2->line.channel->loop);
    size_t size = wk_conn_read(h2->line.conn, scratch, WK_LOOP_SCRATCH_SIZE);
    ssize_t status = nghttp2_session_mem_recv(h2->session, (const uint8_t *)scratch, size);
    if (status < 0)
        give_up(h2, status);
    wk_conn_want_fill(h2->line.conn);
}

static void on_fill(void *owner)
{
    h2_line *h2 = WK_CONTAINER_OF(owner, h2_line, line);
    while (!wk_conn_congested(h2->line.conn) && !wk_conn_closing(h2->line.conn)) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(h2->session, &bytes);
        if (size < 0)
            give_up(h2, size);
        if (size <= 0)
            break;
        wk_conn_write(h2->line.conn, bytes, (size_t)size);
    }
    if (!h2->is_broken && !nghttp2_session_want_read(h2->session) &&
        !nghttp2_session_want_write(h2->session))
        wk_conn_abort(h2->line.conn);
}

static void on_writable(void *owner)
{
    const wk_line *line = owner;
    wk_conn_want_fill(line->conn);
}

static wk_error *why_closed(const h2_line *h2)
{
    if (h2->failure)
        return wk_error_copy(h2->failure);
    if (h2->greeted || h2->line.channel->closing || h2->line.broken)
        return wk_line_lost(&h2->line);
    return wk_errorf(WK_UNAVAILABLE,
                     "%s does not answer in gRPC; if that is the server's HTTP port, use its gRPC "
                     "port (8001 by default), or choose HTTP%s",
                     h2->line.channel->endpoint.authority,
                     h2->line.channel->tls ? "" : "; if the port has TLS, write grpcs://");
}

static void on_closed(void *owner)
{
    h2_line *h2 = WK_CONTAINER_OF(owner, h2_line, line);
    wk_list_each (link, &h2->streams)
        end_stream(WK_CONTAINER_OF(link, h2_stream, link), why_closed(h2));
    wk_timer_stop(h2->line.channel->loop, &h2->farewell);
    wk_line_closed(&h2->line);
    free_line(h2);
}

/* ---- The channel's calls ---- */

static bool start_session(h2_line *h2)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE},
    };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks))
        return false;
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session *session;
    h2->allocator = wk_http2_allocator(&h2->memory);
    int status = nghttp2_session_client_new3(&session, callbacks, h2, NULL, &h2->allocator);
    nghttp2_session_callbacks_del(callbacks);
    if (status)
        return false;
    h2->session = session;
    return !nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, WK_COUNT_OF(settings)) &&
           !nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_SIZE);
}

static bool takes_calls(const h2_line *h2)
{
    return !wk_conn_closing(h2->line.conn) && nghttp2_session_check_request_allowed(h2->session);
}

static bool has_room(const h2_line *h2)
{
    uint32_t ours = h2->line.channel->config.calls_per_connection;
    uint32_t theirs =
        nghttp2_session_get_remote_settings(h2->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return h2->stream_count == 0 || h2->stream_count < (ours ? WK_MIN(ours, theirs) : theirs);
}

/* Streamed transfers keep their order by keeping to the line that has their stream. */
static h2_line *find_line(const wk_channel *channel, bool streamed)
{
    h2_line *found = NULL;
    wk_list_each (link, &channel->lines) {
        h2_line *h2 = WK_CONTAINER_OF(link, h2_line, line.link);
        if (takes_calls(h2) && (streamed ? h2->shared != NULL : has_room(h2)))
            return h2;
        if (streamed && !found && takes_calls(h2) && has_room(h2))
            found = h2;
    }
    return found;
}

static wk_error *open_line(wk_channel *channel, h2_line **out)
{
    static const wk_conn_events events = {
        .readable = on_readable, .fill = on_fill, .writable = on_writable, .closed = on_closed};
    h2_line *h2 = wk_zalloc(sizeof *h2);
    if (!h2)
        return wk_error_no_memory();
    wk_list_init(&h2->streams);
    wk_error *err =
        start_session(h2) ? wk_line_open(&h2->line, channel, &events) : wk_error_no_memory();
    if (err)
        free_line(h2);
    else
        *out = h2;
    return err;
}

/* nghttp2 copies both, and puts the name in lower case. */
static nghttp2_nv field(wk_str name, wk_str value)
{
    return (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len, 0};
}

/* Returns the stream's id, or nghttp2's error. */
static int32_t submit(h2_line *h2, wk_str path, h2_stream *stream)
{
    const wk_channel *channel = h2->line.channel;
    const nghttp2_nv fixed[] = {
        field(WK_STR(":method"), WK_STR("POST")),
        field(WK_STR(":scheme"), channel->tls ? WK_STR("https") : WK_STR("http")),
        field(WK_STR(":path"), path),
        field(WK_STR(":authority"), channel->host),
        field(WK_STR("content-type"), WK_STR("application/grpc")),
        field(WK_STR("te"), WK_STR("trailers")),
    };
    size_t count = WK_COUNT_OF(fixed);
    nghttp2_nv *fields = allocate(h2, count + channel->config.header_count, sizeof *fields);
    if (!fields)
        return NGHTTP2_ERR_NOMEM;
    memcpy(fields, fixed, sizeof fixed);
    for (size_t i = 0; i < channel->config.header_count; i++) {
        const wk_header *header = &channel->config.headers[i];
        if (!wk_header_is_host(header))
            fields[count++] = field(header->name, header->value);
    }
    nghttp2_data_provider provider = {.read_callback = provide_data};
    int32_t id = nghttp2_submit_request(h2->session, NULL, fields, count, &provider, stream);
    release(h2, fields);
    return id;
}

static wk_error *send_request(wk_channel *channel, wk_transfer *transfer)
{
    if (channel->endpoint.prefix[0])
        return wk_errorf(WK_INVALID_ARG, "a gRPC URL has no path; remove '%s'",
                         channel->endpoint.prefix);
    if (wk_transfer_request_size(transfer) > WK_GRPC_MAX_MESSAGE_SIZE)
        return wk_errorf(WK_INVALID_ARG, "the request has %zu bytes, more than gRPC's limit of %zu",
                         wk_transfer_request_size(transfer), WK_GRPC_MAX_MESSAGE_SIZE);
    h2_line *h2 = find_line(channel, transfer->streamed);
    if (!h2)
        WK_TRY(open_line(channel, &h2));
    h2_stream *stream = transfer->streamed ? h2->shared : NULL;
    if (stream) {
        nghttp2_session_resume_data(h2->session, stream->id); /* harmless unless deferred */
    } else {
        stream = allocate(h2, 1, sizeof *stream);
        int32_t id = stream ? submit(h2, transfer->path, stream) : NGHTTP2_ERR_NOMEM;
        if (id < 0) {
            release(h2, stream);
            return wk_errorf(WK_UNAVAILABLE, "cannot start a call: %s", nghttp2_strerror(id));
        }
        stream->h2 = h2;
        stream->id = id;
        wk_client_call_init(&stream->call, transfer->streamed);
        wk_list_append(&h2->streams, &stream->link);
        h2->stream_count++;
        if (transfer->streamed)
            h2->shared = stream;
    }
    transfer->carrier = stream;
    wk_client_call_add(&stream->call, transfer);
    wk_conn_want_fill(h2->line.conn);
    return NULL;
}

static void abandon(wk_transfer *transfer, wk_error *err)
{
    reset_stream(transfer->carrier, NGHTTP2_CANCEL, err);
}

static void end_farewell(wk_timer *timer)
{
    wk_conn_abort(WK_CONTAINER_OF(timer, h2_line, farewell)->line.conn);
}

static void hang_up(wk_line *line)
{
    h2_line *h2 = WK_CONTAINER_OF(line, h2_line, line);
    if (h2->is_broken || !h2->shared || !wk_list_empty(&h2->shared->call.transfers)) {
        wk_conn_abort(line->conn);
        return;
    }
    nghttp2_session_resume_data(h2->session, h2->shared->id);
    wk_conn_want_fill(line->conn);
    h2->farewell.fire = end_farewell;
    wk_timer_start(line->channel->loop, &h2->farewell, wk_now_ns() + FAREWELL_NS);
}

const wk_channel_kind wk_grpc_channel = {
    .send = send_request,
    .abandon = abandon,
    .hang_up = hang_up,
};
