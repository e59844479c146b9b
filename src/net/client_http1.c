/* client_http1.c: a channel's HTTP/1.1 connections, each with one request at a time.
 * Idle connections are at the front of the channel's list. A request's body is lent to its
 * connection, so a transfer that ends with any of it unwritten finishes only at `closed`. */
#include "base/clock.h"
#include "net/client_kind.h"
#include "net/client_reply.h"

typedef struct {
    wk_line line;
    wk_transfer *transfer; /* NULL when idle */
    wk_reply_parser parser;
    wk_write_mark written;
    wk_error *failure; /* why the connection was aborted */
} http_line;

static void give_up(http_line *http, wk_error *err)
{
    if (http->failure)
        wk_error_free(err);
    else
        http->failure = err;
    wk_conn_abort(http->line.conn);
}

static void on_readable(void *owner)
{
    http_line *http = WK_CONTAINER_OF(owner, http_line, line);
    wk_channel *channel = http->line.channel;
    wk_conn *conn = http->line.conn;
    char *scratch = wk_loop_scratch(channel->loop);
    wk_str input = {scratch, wk_conn_read(conn, scratch, WK_LOOP_SCRATCH_SIZE)};
    if (input.len == 0)
        return;
    wk_transfer *transfer = http->transfer;
    if (!transfer) {
        wk_conn_abort(conn);
        return;
    }
    if (transfer->timed && transfer->head.len == 0)
        transfer->reply_ns = wk_now_ns();
    wk_error *err = wk_reply_parse(&http->parser, &input, transfer);
    if (err) {
        give_up(http, wk_error_wrap(err, "%s", channel->endpoint.authority));
        return;
    }
    channel->heard_http1 = true;
    if (http->parser.state != WK_REPLY_DONE)
        return;
    if (input.len || !http->parser.keep_alive || wk_conn_backlog(conn)) {
        wk_conn_abort(conn);
        return;
    }
    http->transfer = NULL;
    wk_list_remove(&http->line.link);
    wk_list_prepend(&channel->lines, &http->line.link);
    wk_transfer_finish(transfer, NULL);
}

static wk_error *why_closed(const wk_line *line)
{
    if (line->channel->heard_http1 || line->channel->closing || line->broken)
        return wk_line_lost(line);
    return wk_errorf(WK_UNAVAILABLE,
                     "%s does not answer in HTTP; if that is the server's gRPC port, use its HTTP "
                     "port (8000 by default), or choose gRPC",
                     line->channel->endpoint.authority);
}

static void on_closed(void *owner)
{
    http_line *http = WK_CONTAINER_OF(owner, http_line, line);
    if (http->transfer) {
        const wk_line *line = &http->line;
        wk_reply_state state = http->parser.state;
        bool ended_well = wk_conn_peer_done(line->conn) && !line->broken && !line->channel->closing;
        bool whole = state == WK_REPLY_DONE || (state == WK_REPLY_UNTIL_CLOSE && ended_well);
        if (!http->failure && !whole)
            http->failure = why_closed(line);
        wk_transfer_finish(http->transfer, http->failure);
    }
    wk_line_closed(&http->line);
    free(http);
}

static http_line *idle_line(const wk_channel *channel)
{
    wk_list_each (link, &channel->lines) {
        http_line *http = WK_CONTAINER_OF(link, http_line, line.link);
        if (http->transfer)
            break;
        if (!wk_conn_closing(http->line.conn))
            return http;
    }
    return NULL;
}

static void write_str(wk_conn *conn, wk_str text)
{
    wk_conn_write(conn, text.ptr, text.len);
}

static void write_header(wk_conn *conn, wk_header header)
{
    write_str(conn, header.name);
    write_str(conn, WK_STR(": "));
    write_str(conn, header.value);
    write_str(conn, WK_STR("\r\n"));
}

static void write_request(wk_conn *conn, const wk_channel *channel, const wk_transfer *transfer)
{
    write_str(conn, transfer->piece_count ? WK_STR("POST ") : WK_STR("GET "));
    write_str(conn, wk_str_of(channel->endpoint.prefix));
    write_str(conn, transfer->path);
    write_str(conn, WK_STR(" HTTP/1.1\r\n"));
    write_header(conn, (wk_header){WK_STR("Host"), channel->host});
    for (size_t i = 0; i < channel->config.header_count; i++) {
        if (!wk_header_is_host(&channel->config.headers[i]))
            write_header(conn, channel->config.headers[i]);
    }
    if (transfer->header.name.len)
        write_header(conn, transfer->header);
    if (transfer->piece_count) {
        char digits[WK_DECIMAL_MAX];
        char *end = wk_print_u64(digits, wk_transfer_request_size(transfer));
        write_header(conn, (wk_header){WK_STR("Content-Length"), {digits, (size_t)(end - digits)}});
        if (!wk_str_eq_nocase(transfer->header.name, WK_STR("Content-Type")))
            write_header(conn,
                         (wk_header){WK_STR("Content-Type"), WK_STR("application/octet-stream")});
    }
    write_str(conn, WK_STR("\r\n"));
    for (size_t i = 0; i < transfer->piece_count; i++)
        wk_conn_lend(conn, transfer->pieces[i].ptr, transfer->pieces[i].len);
}

static void on_written(wk_write_mark *mark)
{
    wk_transfer *transfer = WK_CONTAINER_OF(mark, http_line, written)->transfer;
    if (transfer)
        transfer->sent_ns = wk_now_ns();
}

static wk_error *send_request(wk_channel *channel, wk_transfer *transfer)
{
    static const wk_conn_events events = {.readable = on_readable, .closed = on_closed};
    http_line *http = idle_line(channel);
    if (!http) {
        http = wk_zalloc(sizeof *http);
        if (!http)
            return wk_error_no_memory();
        wk_error *err = wk_line_open(&http->line, channel, &events);
        if (err) {
            free(http);
            return err;
        }
    }
    wk_list_remove(&http->line.link);
    wk_list_append(&channel->lines, &http->line.link);
    http->transfer = transfer;
    http->parser = (wk_reply_parser){0};
    transfer->carrier = http;
    write_request(http->line.conn, channel, transfer);
    if (transfer->timed) {
        http->written.done = on_written;
        wk_conn_after_write(http->line.conn, &http->written);
    }
    return NULL;
}

static void abandon(wk_transfer *transfer, wk_error *err)
{
    give_up(transfer->carrier, err);
}

static void hang_up(wk_line *line)
{
    wk_conn_abort(line->conn);
}

const wk_channel_kind wk_http1_channel = {
    .send = send_request,
    .abandon = abandon,
    .hang_up = hang_up,
};
