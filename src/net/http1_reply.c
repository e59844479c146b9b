/* http1_reply.c: see http1_reply.h. The head is put together on the stack and queued in one go. */
#include "net/http1_reply.h"

#include "base/buf.h"

#include <stdio.h>

/* Below this, a copy costs less than keeping the owner waiting for the write. */
#define SMALLEST_BORROWED ((size_t)2 << 10)

static const struct {
    int status;
    const char *text;
} reasons[] = {
    {200, "OK"},
    {302, "Found"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {408, "Request Timeout"},
    {409, "Conflict"},
    {413, "Content Too Large"},
    {414, "URI Too Long"},
    {415, "Unsupported Media Type"},
    {417, "Expectation Failed"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {501, "Not Implemented"},
    {503, "Service Unavailable"},
    {505, "HTTP Version Not Supported"},
};

typedef struct {
    wk_conn *conn;
    size_t len;
    char text[512];
} head_writer;

static const char *reason_for(int status)
{
    for (size_t i = 0; i < WK_COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return "";
}

static void queue(head_writer *writer)
{
    wk_conn_write(writer->conn, writer->text, writer->len);
    writer->len = 0;
}

/* text is short. */
static inline void put(head_writer *writer, wk_str text)
{
    if (text.len > sizeof writer->text - writer->len)
        queue(writer);
    memcpy(writer->text + writer->len, text.ptr, text.len);
    writer->len += text.len;
}

static void put_number(head_writer *writer, uint64_t value)
{
    char digits[WK_DECIMAL_MAX];
    put(writer, (wk_str){digits, (size_t)(wk_print_u64(digits, value) - digits)});
}

/* Whatever text holds, it cannot end its line. */
static void put_field(head_writer *writer, wk_str text)
{
    for (size_t done = 0; done < text.len;) {
        if (writer->len == sizeof writer->text)
            queue(writer);
        size_t count = WK_MIN(text.len - done, sizeof writer->text - writer->len);
        char *out = writer->text + writer->len;
        for (size_t i = 0; i < count; i++) {
            char c = text.ptr[done + i];
            out[i] = (char)((unsigned char)c < ' ' || c == 0x7f ? ' ' : c);
        }
        writer->len += count;
        done += count;
    }
}

static void write_head(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply,
                       bool is_whole)
{
    head_writer writer;
    writer.conn = conn;
    writer.len = 0;
    put(&writer, request->http_1_0 ? WK_STR("HTTP/1.0 ") : WK_STR("HTTP/1.1 "));
    put_number(&writer, (uint64_t)reply->status);
    put(&writer, WK_STR(" "));
    put(&writer, wk_str_of(reason_for(reply->status)));
    for (size_t i = 0; i < reply->header_count; i++) {
        put(&writer, WK_STR("\r\n"));
        put_field(&writer, reply->headers[i].name);
        put(&writer, WK_STR(": "));
        put_field(&writer, reply->headers[i].value);
    }
    if (request->request_id.len) {
        put(&writer, WK_STR("\r\n" WK_REQUEST_ID_HEADER ": "));
        put(&writer, request->request_id);
    }

    size_t length = 0;
    for (size_t i = 0; i < reply->piece_count; i++)
        length += reply->pieces[i].len;
    if (is_whole) {
        put(&writer, WK_STR("\r\nContent-Length: "));
        put_number(&writer, length);
    } else if (!request->http_1_0) {
        put(&writer, WK_STR("\r\nTransfer-Encoding: chunked"));
    }
    if (!request->keep_alive)
        put(&writer, WK_STR("\r\nConnection: close"));
    else if (request->http_1_0)
        put(&writer, WK_STR("\r\nConnection: keep-alive"));
    put(&writer, WK_STR("\r\n\r\n"));
    queue(&writer);
}

bool wk_http1_write_reply(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply)
{
    write_head(conn, request, reply, true);
    if (wk_str_eq(request->method, WK_STR("HEAD")))
        return false;
    bool borrowed = false;
    for (size_t i = 0; i < reply->piece_count; i++) {
        wk_str piece = reply->pieces[i];
        if (reply->done && piece.len >= SMALLEST_BORROWED) {
            wk_conn_lend(conn, piece.ptr, piece.len);
            borrowed = true;
        } else {
            wk_conn_write(conn, piece.ptr, piece.len);
        }
    }
    return borrowed;
}

void wk_http1_write_open_head(wk_conn *conn, const wk_http1_head *request, const wk_reply *reply)
{
    write_head(conn, request, reply, false);
}

void wk_http1_write_part(wk_conn *conn, const wk_http1_head *request, wk_str part)
{
    if (request->http_1_0) {
        wk_conn_write(conn, part.ptr, part.len);
        return;
    }
    char size_line[sizeof "ffffffffffffffff\r\n"];
    wk_conn_write(conn, size_line,
                  (size_t)snprintf(size_line, sizeof size_line, "%zx\r\n", part.len));
    wk_conn_write(conn, part.ptr, part.len);
    wk_conn_write(conn, "\r\n", 2);
}
