/* grpc.c: unary ModelInfer calls over HTTP/2, with flow control.
 * The server's headers are not decoded: a call is right if its stream ends after exactly the
 * expected message, and a failed call has no message. */
#include "load.h"

enum {
    DATA,
    HEADERS,
    RST_STREAM = 3,
    SETTINGS,
    PING = 6,
    GOAWAY,
    WINDOW_UPDATE
};
enum {
    END_STREAM = 1,
    ACK = 1,
    END_HEADERS = 4
};
enum {
    FRAME_HEAD = 9,
    FIRST_MAX_FRAME = 16384,
    FIRST_WINDOW = 65535,
    OUR_WINDOW = 1 << 30
};
enum {
    SETTING_SIZE = 6,
    INITIAL_WINDOW_SIZE = 4,
    MAX_FRAME_SIZE
};

/* HPACK. The first request puts four fields in the server's table, and later ones refer to them,
 * as gRPC's own clients do. */
#define FIRST_HEADERS                                                                              \
    "\x83\x86"                                                                                     \
    "\x44\x2a/inference.GRPCInferenceService/ModelInfer"                                           \
    "\x41\x09localhost"                                                                            \
    "\x5f\020application/grpc"                                                                     \
    "\x40\x02te\x08trailers"
#define LATER_HEADERS "\x83\x86\xc1\xc0\xbf\xbe"

static uint32_t read_number(const char *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (uint8_t)bytes[i];
    return number;
}

static void write_number(char *bytes, size_t size, uint32_t number)
{
    for (size_t i = size; i-- > 0; number >>= 8)
        bytes[i] = (char)number;
}

static void add_head(connection *conn, int type, int flags, uint32_t stream, size_t size)
{
    char head[FRAME_HEAD] = {[3] = (char)type, [4] = (char)flags};
    write_number(head, 3, (uint32_t)size);
    write_number(head + 5, 4, stream);
    wk_buf_add(&conn->out, head, sizeof head);
}

static void add_frame(connection *conn, int type, int flags, uint32_t stream, wk_str payload)
{
    add_head(conn, type, flags, stream, payload.len);
    wk_buf_add_str(&conn->out, payload);
}

static void grant(connection *conn, uint32_t bytes)
{
    char increment[4];
    write_number(increment, sizeof increment, bytes);
    add_frame(conn, WINDOW_UPDATE, 0, 0, (wk_str){increment, sizeof increment});
}

static void greet(connection *conn)
{
    conn->next_stream = 1;
    conn->max_frame = FIRST_MAX_FRAME;
    conn->window = conn->stream_window = FIRST_WINDOW;
    char setting[SETTING_SIZE] = {0, INITIAL_WINDOW_SIZE};
    write_number(setting + 2, 4, OUR_WINDOW);
    wk_buf_add_text(&conn->out, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    add_frame(conn, SETTINGS, 0, 0, (wk_str){setting, sizeof setting});
    grant(conn, OUR_WINDOW);
}

/* Sends as much of the call's message as the windows allow. */
static void send_data(connection *conn, call *open)
{
    const wk_buf *message = &open->exchange->request;
    while (open->sent < message->len && conn->window > 0 && open->window > 0) {
        int64_t room = WK_MIN(WK_MIN(conn->window, open->window), (int64_t)conn->max_frame);
        size_t size = WK_MIN(message->len - open->sent, (size_t)room);
        add_head(conn, DATA, open->sent + size == message->len ? END_STREAM : 0, open->stream,
                 size);
        connection_add_request(conn, open->exchange, open->sent, size);
        open->sent += size;
        open->window -= (int64_t)size;
        conn->window -= (int64_t)size;
    }
}

static void send_all_data(connection *conn)
{
    for (size_t i = 0; i < conn->call_count; i++)
        if (conn->calls[i].exchange)
            send_data(conn, &conn->calls[i]);
}

static void send_call(connection *conn, call *started)
{
    started->stream = conn->next_stream;
    started->window = conn->stream_window;
    conn->next_stream += 2;
    add_frame(conn, HEADERS, END_HEADERS, started->stream,
              started->stream == 1 ? WK_STR(FIRST_HEADERS) : WK_STR(LATER_HEADERS));
    send_data(conn, started);
}

static call *find_call(connection *conn, uint32_t stream)
{
    for (size_t i = 0; stream && i < conn->call_count; i++)
        if (conn->calls[i].exchange && conn->calls[i].stream == stream)
            return &conn->calls[i];
    return NULL;
}

static void apply_settings(connection *conn, wk_str settings)
{
    for (size_t at = 0; at + SETTING_SIZE <= settings.len; at += SETTING_SIZE) {
        if (read_number(settings.ptr + at, 2) == MAX_FRAME_SIZE)
            conn->max_frame = read_number(settings.ptr + at + 2, 4);
        if (read_number(settings.ptr + at, 2) != INITIAL_WINDOW_SIZE)
            continue;
        int64_t change = read_number(settings.ptr + at + 2, 4) - conn->stream_window;
        conn->stream_window += change;
        for (size_t i = 0; i < conn->call_count; i++)
            conn->calls[i].window += change;
    }
    add_frame(conn, SETTINGS, ACK, 0, WK_STR(""));
    send_all_data(conn);
}

static wk_error *match_data(connection *conn, call *open, wk_str data)
{
    if (!open)
        return wk_errorf(WK_INTERNAL, "wrong reply: data on a stream that is not open");
    wk_str reply = wk_buf_str(&open->exchange->reply);
    if (!wk_str_starts((wk_str){reply.ptr + open->matched, reply.len - open->matched}, data))
        return wk_errorf(WK_INTERNAL, "wrong reply: stream %u has other bytes", open->stream);
    open->matched += data.len;
    conn->unacknowledged += data.len;
    if (conn->unacknowledged > OUR_WINDOW / 2) {
        grant(conn, (uint32_t)conn->unacknowledged);
        conn->unacknowledged = 0;
    }
    return NULL;
}

static wk_error *receive_frame(connection *conn, wk_str bytes, size_t *used, call **finished)
{
    if (bytes.len < FRAME_HEAD || bytes.len - FRAME_HEAD < read_number(bytes.ptr, 3))
        return NULL;
    wk_str payload = {bytes.ptr + FRAME_HEAD, read_number(bytes.ptr, 3)};
    uint32_t flags = read_number(bytes.ptr + 4, 1);
    uint32_t stream = read_number(bytes.ptr + 5, 4);
    call *open = find_call(conn, stream);
    *used = FRAME_HEAD + payload.len;

    switch (bytes.ptr[3]) {
    case DATA:
        return match_data(conn, open, payload);
    case HEADERS:
        if (!(flags & END_STREAM))
            return NULL;
        if (!open || open->matched != open->exchange->reply.len)
            return wk_errorf(WK_INTERNAL, "wrong reply: stream %u has no whole message", stream);
        *finished = open;
        return NULL;
    case RST_STREAM:
        return open ? wk_errorf(WK_INTERNAL, "the server reset stream %u", stream) : NULL;
    case SETTINGS:
        if (!(flags & ACK))
            apply_settings(conn, payload);
        return NULL;
    case PING:
        if (!(flags & ACK))
            add_frame(conn, PING, ACK, 0, payload);
        return NULL;
    case GOAWAY:
        return wk_errorf(WK_INTERNAL, "the server sent GOAWAY");
    case WINDOW_UPDATE:
        if (payload.len == 4 && (open || stream == 0)) {
            *(open ? &open->window : &conn->window) += read_number(payload.ptr, 4);
            send_all_data(conn);
        }
        return NULL;
    default:
        return NULL;
    }
}

const protocol grpc_protocol = {
    .name = "grpc",
    .max_streams = LOAD_MAX_STREAMS,
    .greet = greet,
    .send = send_call,
    .receive = receive_frame,
};
