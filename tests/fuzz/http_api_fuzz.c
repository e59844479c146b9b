/* http_api_fuzz.c: one request through every HTTP route, to real models and back. It must get one
 * whole reply, whose JSON is JSON.
 * An input is a byte of options, the head without its lengths, and then the JSON and the binary
 * data as parts. The lengths are filled in, since a mutation would seldom keep them right. */
#include "frontend/http.h"
#include "frontend/json_scan.h"
#include "net/client_reply.h"
#include "peer.h"
#include "server.h"

#include <zlib.h>

enum {
    DEFLATED = 1,
    CHUNKED = 2,
};

static void deflate_in_place(wk_buf *body)
{
    wk_buf packed = {0};
    uLongf size = compressBound(body->len);
    FUZZ_CHECK(compress2((Bytef *)wk_buf_reserve(&packed, size), &size,
                         (const Bytef *)wk_buf_text(body), body->len, 1) == Z_OK);
    packed.len = size;
    wk_buf_fini(body);
    *body = packed;
}

static void write_request(unsigned options, wk_str head, wk_str rest, wk_buf *out)
{
    wk_buf body = {0};
    wk_buf_add_str(out, head);
    wk_buf_add_str(&body, fuzz_take_part(&rest));
    if (rest.len)
        wk_buf_addf(out, "\r\nInference-Header-Content-Length: %zu", body.len);
    wk_buf_add_str(&body, rest);
    if (options & DEFLATED) {
        wk_buf_add_text(out, "\r\nContent-Encoding: deflate");
        deflate_in_place(&body);
    }
    bool is_chunked = options & CHUNKED && body.len;
    if (is_chunked)
        wk_buf_addf(out, "\r\nTransfer-Encoding: chunked\r\n\r\n%zx\r\n", body.len);
    else
        wk_buf_addf(out, "\r\nContent-Length: %zu\r\n\r\n", body.len);
    wk_buf_add_str(out, wk_buf_str(&body));
    wk_buf_add_text(out, is_chunked ? "\r\n0\r\n\r\n" : "");
    wk_buf_fini(&body);
}

static void check_json(const wk_transfer *reply)
{
    wk_str text = wk_buf_str(&reply->reply);
    wk_str length = wk_reply_header(reply, WK_STR("Inference-Header-Content-Length"));
    uint64_t size = text.len;
    if (!size || wk_reply_header(reply, WK_STR("Content-Encoding")).ptr)
        return;
    if (length.ptr)
        FUZZ_CHECK(wk_str_to_u64(length, &size) && size <= text.len);
    else if (!wk_str_eq(wk_reply_header(reply, WK_STR("Content-Type")), WK_STR("application/json")))
        return;
    text.len = size;
    wk_arena arena = {0};
    wk_json json = wk_json_start(text, &arena);
    wk_json_skip(&json);
    fuzz_must(wk_json_finish(&json));
    FUZZ_CHECK(wk_utf8_valid(text));
    wk_arena_fini(&arena);
}

static void check_reply(wk_str heard)
{
    wk_reply_parser parser = {0};
    wk_transfer reply = {0};
    fuzz_must(wk_reply_parse(&parser, &heard, &reply));
    FUZZ_CHECK(parser.state == WK_REPLY_DONE || parser.state == WK_REPLY_UNTIL_CLOSE);
    FUZZ_CHECK(!heard.len);
    check_json(&reply);
    wk_transfer_fini(&reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    unsigned options = fuzz_take_byte(&input);
    wk_str head = wk_str_trim(fuzz_take_part(&input));
    if (!head.len || memmem(head.ptr, head.len, "\r\n\r\n", 4))
        return 0; /* not one request */
    wk_buf request = {0}, heard = {0};
    write_request(options, head, input, &request);
    wk_http1_server server = {&wk_http_handler, fuzz_frontend(), WK_HTTP1_DEFAULT_LIMITS};
    fuzz_converse(&(fuzz_port){{&wk_http1_protocol, &server}, fuzz_await_models},
                  wk_buf_str(&request), FUZZ_WHOLE, &heard);
    fuzz_show(wk_buf_str(&heard));
    if (!wk_str_starts(head, WK_STR("HEAD"))) /* its reply only looks as if a body followed */
        check_reply(wk_buf_str(&heard));
    wk_buf_fini(&request);
    wk_buf_fini(&heard);
    return 0;
}
