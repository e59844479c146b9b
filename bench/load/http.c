/* http.c: HTTP/1.1 with keep-alive and no pipelining. A reply must state its length. */
#include "load.h"

static void send_request(connection *conn, call *started)
{
    connection_add_request(conn, started->exchange, 0, started->exchange->request.len);
}

static bool find_length(wk_str head, uint64_t *length)
{
    while (head.len) {
        wk_str line = wk_str_cut(&head, '\n');
        if (wk_str_eq_nocase(wk_str_cut(&line, ':'), WK_STR("content-length")))
            return wk_str_to_u64(wk_str_trim(wk_str_cut(&line, '\r')), length);
    }
    return false;
}

static wk_error *receive_reply(connection *conn, wk_str bytes, size_t *used, call **finished)
{
    const char *end = memmem(bytes.ptr, bytes.len, "\r\n\r\n", 4);
    if (!end)
        return NULL;
    wk_str head = {bytes.ptr, (size_t)(end - bytes.ptr) + 4};
    uint64_t length;
    if (!find_length(head, &length))
        return wk_errorf(WK_INTERNAL, "a reply has no Content-Length: %.*s", WK_STR_ARG(head));
    if (bytes.len - head.len < length)
        return NULL;

    wk_str body = {bytes.ptr + head.len, length};
    const exchange *asked = conn->calls[0].exchange;
    bool is_refusal = conn->takes_refusals && wk_str_starts(head, WK_STR("HTTP/1.1 503 "));
    if (!asked || !(is_refusal || (wk_str_starts(head, WK_STR("HTTP/1.1 200 ")) &&
                                   wk_str_eq(body, wk_buf_str(&asked->reply)))))
        return wk_errorf(WK_INTERNAL, "wrong reply: %.*s%.*s", WK_STR_ARG(head), WK_STR_ARG(body));
    conn->calls[0].was_refused = is_refusal;
    *used = head.len + body.len;
    *finished = &conn->calls[0];
    return NULL;
}

const protocol http_protocol = {
    .name = "http",
    .max_streams = 1,
    .send = send_request,
    .receive = receive_reply,
};
