/* http1_fuzz.c: the HTTP/1.1 server, on any bytes. It echoes each request as it understood it, and
 * must answer the same however the bytes are split.
 * The path's last letter says how: `l` in a later turn, `r` refused before its body is read, `s`
 * with a small limit on the body, and `p` in parts. */
#include "net/http1.h"
#include "peer.h"

#define ALIGNED_OFFSET 5

typedef struct {
    wk_task task;
    wk_exchange *exchange;
} late_reply;

static bool asks(const wk_exchange *exchange, char letter)
{
    return wk_str_ends(exchange->path, (wk_str){&letter, 1});
}

static void add_line(wk_buf *out, wk_str first, char between, wk_str second)
{
    wk_buf_add_str(out, first);
    wk_buf_add_char(out, between);
    wk_buf_add_str(out, second);
    wk_buf_add_char(out, '\n');
}

static void echo(wk_exchange *exchange)
{
    wk_buf head = {0};
    add_line(&head, exchange->method, ' ', exchange->path);
    add_line(&head, WK_STR(""), '?', exchange->query);
    for (size_t i = 0; i < exchange->header_count; i++) {
        const wk_header *header = &exchange->headers[i];
        FUZZ_CHECK(strlen(header->name.ptr) == header->name.len);
        FUZZ_CHECK(strlen(header->value.ptr) == header->value.len);
        add_line(&head, header->name, ':', header->value);
    }
    wk_buf_add_char(&head, '\n');
    wk_str pieces[] = {wk_buf_str(&head), exchange->body};
    if (asks(exchange, 'p') && !wk_str_eq(exchange->method, WK_STR("HEAD"))) {
        wk_exchange_begin(exchange, &(wk_reply){.status = 200});
        wk_exchange_send(exchange, pieces[0]);
        wk_exchange_send(exchange, pieces[1]);
        wk_exchange_end(exchange);
    } else {
        wk_exchange_reply(exchange, &(wk_reply){.status = 200, .pieces = pieces, .piece_count = 2});
    }
    wk_buf_fini(&head);
}

static void echo_late(wk_task *task)
{
    echo(WK_CONTAINER_OF(task, late_reply, task)->exchange);
}

static void on_head(void *context, wk_exchange *exchange)
{
    (void)context;
    exchange->aligned_offset = ALIGNED_OFFSET;
    if (asks(exchange, 's'))
        exchange->max_body_size = 16;
    if (asks(exchange, 'r'))
        wk_exchange_reply_error(exchange, 403, exchange->query);
}

static void on_request(void *context, wk_exchange *exchange)
{
    (void)context;
    FUZZ_CHECK(exchange->chunked || exchange->body.len == exchange->content_length);
    FUZZ_CHECK(exchange->body.len <= exchange->max_body_size);
    FUZZ_CHECK(((uintptr_t)exchange->body.ptr + ALIGNED_OFFSET) % 64 == 0);
    if (!asks(exchange, 'l')) {
        echo(exchange);
        return;
    }
    late_reply *reply = wk_arena_alloc(&exchange->arena, sizeof *reply);
    FUZZ_CHECK(reply);
    *reply = (late_reply){{.run = echo_late}, exchange};
    wk_loop_post(exchange->loop, &reply->task);
}

/* The server invites a body only if none of it has come, so that much does depend on the split. */
static void drop_invitations(wk_buf *heard)
{
    wk_str invitation = WK_STR("HTTP/1.1 100 Continue\r\n\r\n");
    for (char *at; (at = memmem(heard->ptr, heard->len, invitation.ptr, invitation.len));) {
        heard->len -= invitation.len;
        memmove(at, at + invitation.len, heard->len - (size_t)(at - heard->ptr));
    }
}

static wk_buf converse(wk_str input, fuzz_split split)
{
    static const wk_http1_handler handler = {.head = on_head, .request = on_request};
    wk_http1_server server = {.handler = &handler, .limits = WK_HTTP1_DEFAULT_LIMITS};
    server.limits.max_header_size = 2048;
    server.limits.max_body_size = 1 << 20;
    wk_buf heard = {0};
    fuzz_converse(&(fuzz_port){.service = {&wk_http1_protocol, &server}}, input, split, &heard);
    drop_invitations(&heard);
    return heard;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    wk_buf whole = converse(input, FUZZ_WHOLE);
    fuzz_show(wk_buf_str(&whole));
    fuzz_split split;
    for (size_t i = 0; fuzz_split_at(input, i, &split); i++) {
        wk_buf again = converse(input, split);
        fuzz_same(wk_buf_str(&whole), wk_buf_str(&again));
        wk_buf_fini(&again);
    }
    wk_buf_fini(&whole);
    return 0;
}
