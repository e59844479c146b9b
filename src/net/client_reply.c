/* client_reply.c: the parser of HTTP/1.1 replies, with a function per state. */
#include "net/client_reply.h"

static wk_str take(wk_str *input, uint64_t most)
{
    wk_str taken = {input->ptr, WK_MIN(input->len, most)};
    *input = (wk_str){input->ptr + taken.len, input->len - taken.len};
    return taken;
}

wk_str wk_reply_header(const wk_transfer *transfer, wk_str name)
{
    wk_str rest = wk_buf_str(&transfer->head);
    wk_str_cut(&rest, '\n');
    while (rest.len) {
        wk_str line = wk_str_cut(&rest, '\n');
        if (wk_str_eq_nocase(wk_str_cut(&line, ':'), name))
            return wk_str_trim(line);
    }
    return (wk_str){NULL, 0};
}

static wk_error *malformed(const char *what, wk_str found)
{
    return wk_errorf(WK_INTERNAL, "the reply has %s: '%.*s'", what, WK_STR_ARG(found));
}

static wk_error *too_large(void)
{
    return wk_errorf(WK_INTERNAL, "the reply is larger than the limit of %zu bytes",
                     WK_CHANNEL_MAX_REPLY_SIZE);
}

static wk_error *choose_framing(wk_reply_parser *parser, const wk_transfer *transfer)
{
    wk_str coding = wk_reply_header(transfer, WK_STR("Transfer-Encoding"));
    wk_str length = wk_reply_header(transfer, WK_STR("Content-Length"));
    if (transfer->status == 204 || transfer->status == 304) {
        parser->state = WK_REPLY_DONE;
    } else if (coding.ptr) {
        if (!wk_str_eq_nocase(coding, WK_STR("chunked")))
            return malformed("an unknown Transfer-Encoding", coding);
        parser->state = WK_REPLY_CHUNKS;
    } else if (length.ptr) {
        if (!wk_str_to_u64(length, &parser->left))
            return malformed("a bad Content-Length", length);
        if (parser->left > WK_CHANNEL_MAX_REPLY_SIZE)
            return too_large();
        parser->state = parser->left ? WK_REPLY_BODY : WK_REPLY_DONE;
    } else {
        parser->state = WK_REPLY_UNTIL_CLOSE;
        parser->left = UINT64_MAX;
    }
    return NULL;
}

static wk_error *finish_head(wk_reply_parser *parser, wk_transfer *transfer)
{
    wk_str rest = wk_buf_str(&transfer->head);
    wk_str line = wk_str_trim(wk_str_cut(&rest, '\n'));
    rest = line;
    wk_str version = wk_str_cut(&rest, ' ');
    uint64_t status;
    if (!wk_str_to_u64(wk_str_cut(&rest, ' '), &status) || status < 100 || status > 999)
        return malformed("a bad status line", line);
    if (status < 200) {
        transfer->head.len = 0;
        return NULL;
    }
    transfer->status = (int)status;
    parser->keep_alive =
        wk_str_eq(version, WK_STR("HTTP/1.1")) &&
        !wk_str_eq_nocase(wk_reply_header(transfer, WK_STR("Connection")), WK_STR("close"));
    return choose_framing(parser, transfer);
}

static wk_error *check_start(wk_str head)
{
    wk_str expected = WK_STR("HTTP/1.");
    if (wk_str_starts(head, expected) || wk_str_starts(expected, head))
        return NULL;
    /* An HTTP/2 server opens with a short frame, whose length starts with a zero. */
    if (head.ptr[0] == '\0')
        return wk_errorf(WK_UNAVAILABLE, "that port speaks gRPC, not HTTP; use the server's HTTP "
                                         "port (8000 by default), or choose gRPC");
    return wk_errorf(WK_UNAVAILABLE, "that port does not speak plain HTTP");
}

static wk_error *read_head(wk_reply_parser *parser, wk_str *input, wk_transfer *transfer)
{
    const char *newline = memchr(input->ptr, '\n', input->len);
    wk_buf_add_str(&transfer->head,
                   take(input, newline ? (size_t)(newline + 1 - input->ptr) : input->len));
    if (transfer->head.failed)
        return wk_error_no_memory();
    wk_str head = wk_buf_str(&transfer->head);
    WK_TRY(check_start(head));
    if (head.len > WK_CHANNEL_MAX_HEAD_SIZE)
        return wk_errorf(WK_INTERNAL, "the reply's headers are larger than the limit of %zu bytes",
                         WK_CHANNEL_MAX_HEAD_SIZE);
    bool whole = wk_str_ends(head, WK_STR("\n\r\n")) || wk_str_ends(head, WK_STR("\n\n"));
    return whole ? finish_head(parser, transfer) : NULL;
}

static wk_error *read_body(wk_reply_parser *parser, wk_str *input, wk_transfer *transfer)
{
    wk_str data = {0};
    if (parser->state == WK_REPLY_CHUNKS) {
        wk_http1_refusal refusal;
        if (!wk_http1_next_chunk(&parser->chunks, input, &data, &refusal))
            return malformed("broken chunks", wk_str_of(refusal.message));
        if (parser->chunks.complete)
            parser->state = WK_REPLY_DONE;
    } else {
        data = take(input, parser->left);
        parser->left -= data.len;
        if (parser->left == 0)
            parser->state = WK_REPLY_DONE;
    }
    if (data.len > WK_CHANNEL_MAX_REPLY_SIZE - transfer->reply.len)
        return too_large();
    wk_buf_add_str(&transfer->reply, data);
    return transfer->reply.failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_reply_parse(wk_reply_parser *parser, wk_str *input, wk_transfer *transfer)
{
    while (input->len && parser->state != WK_REPLY_DONE) {
        WK_TRY(parser->state == WK_REPLY_HEAD ? read_head(parser, input, transfer)
                                              : read_body(parser, input, transfer));
    }
    return NULL;
}
