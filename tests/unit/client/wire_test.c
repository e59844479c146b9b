/* URLs, HTTP replies and gRPC messages, split anywhere. */
#include "net/client_call.h"
#include "net/client_reply.h"
#include "support.h"

static void urls(void **state)
{
    (void)state;
    static const char *const good[][4] = {
        {"box", "box", "box:8001", ""},
        {"HTTP://box:1/", "box", "box:1", ""},
        {"box/a/b/", "box", "box:8001", "/a/b"},
        {"grpc://[::1]:65535", "::1", "[::1]:65535", ""},
    };
    wk_endpoint endpoint;
    for (size_t i = 0; i < WK_COUNT_OF(good); i++) {
        assert_ok(wk_endpoint_init(&endpoint, good[i][0], 8001));
        assert_string_equal(endpoint.host, good[i][1]);
        assert_string_equal(endpoint.authority, good[i][2]);
        assert_string_equal(endpoint.prefix, good[i][3]);
    }
    static const char *const bad[] = {"",     ":1",     "box:", "box:0",    "box:65536", "::1",
                                      "[::1", "[::1]1", "a@b",  "box/a\nb", "box/?a",    "[/]"};
    for (size_t i = 0; i < WK_COUNT_OF(bad); i++)
        assert_error(wk_endpoint_init(&endpoint, bad[i], 8001), WK_INVALID_ARG, "expected a URL");
    assert_error(wk_endpoint_init(&endpoint, "9000", 8001), WK_INVALID_ARG, "localhost:9000?");
    assert_error(wk_endpoint_init(&endpoint, "ftp://box", 8001), WK_UNSUPPORTED, "the schemes are");
    assert_ok(wk_endpoint_init(&endpoint, "grpcs://box", 8001));
    assert_true(endpoint.is_secure);
    assert_ok(wk_endpoint_init(&endpoint, "unix:///run/a.sock", 8001));
    assert_string_equal(endpoint.authority, "unix:/run/a.sock");
    assert_error(wk_endpoint_init(&endpoint, "unix:", 8001), WK_INVALID_ARG, "1 to 107 bytes");
}

static void replies_split_anywhere(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        wk_reply_state state;
        bool keep_alive;
    } replies[] = {
        {"HTTP/1.1 200 OK\r\nA: b\r\ncontent-length: 5\r\n\r\nhello", WK_REPLY_DONE, true},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nA:b\r\nTransfer-Encoding: chunked\r\n\r\n"
         "2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nC: d\r\n\r\n",
         WK_REPLY_DONE, true},
        {"HTTP/1.1 200 OK\nA: b\nConnection: close\nContent-Length: 5\n\nhello", WK_REPLY_DONE,
         false},
        {"HTTP/1.0 200 OK\r\nA: b\r\n\r\nhello", WK_REPLY_UNTIL_CLOSE, false},
    };
    for (size_t i = 0; i < WK_COUNT_OF(replies); i++) {
        wk_str text = wk_str_of(replies[i].text);
        for (size_t cut = 0; cut < text.len; cut++) {
            wk_reply_parser parser = {0};
            wk_transfer transfer = {0};
            assert_ok(wk_reply_parse(&parser, &(wk_str){text.ptr, cut}, &transfer));
            assert_int_not_equal(parser.state, WK_REPLY_DONE);
            assert_ok(
                wk_reply_parse(&parser, &(wk_str){text.ptr + cut, text.len - cut}, &transfer));
            assert_int_equal(parser.state, replies[i].state);
            assert_int_equal(parser.keep_alive, replies[i].keep_alive);
            assert_int_equal(transfer.status, 200);
            assert_true(wk_str_eq(wk_reply_header(&transfer, WK_STR("a")), WK_STR("b")));
            assert_string_equal(wk_buf_text(&transfer.reply), "hello");
            wk_transfer_fini(&transfer);
        }
    }
}

static wk_error *parse(wk_str text)
{
    wk_transfer transfer = {0};
    wk_error *err = wk_reply_parse(&(wk_reply_parser){0}, &text, &transfer);
    wk_transfer_fini(&transfer);
    return err;
}

#define OK "HTTP/1.1 200 OK\r\n"

static void broken_replies(void **state)
{
    (void)state;
    assert_error(parse(WK_STR("\0\0\x12\x04")), WK_UNAVAILABLE, "speaks gRPC");
    assert_error(parse(WK_STR("SSH-2.0")), WK_UNAVAILABLE, "does not speak plain HTTP");
    assert_error(parse(WK_STR("HTTP/1.1 fine\r\n\r\n")), WK_INTERNAL, "bad status line");
    assert_error(parse(WK_STR(OK "Content-Length: -1\r\n\r\n")), WK_INTERNAL, "Content-Length");
    assert_error(parse(WK_STR(OK "Content-Length: 2147483648\r\n\r\n")), WK_INTERNAL, "limit");
    assert_error(parse(WK_STR(OK "Transfer-Encoding: gzip\r\n\r\n")), WK_INTERNAL, "'gzip'");
    assert_error(parse(WK_STR(OK "Transfer-Encoding: chunked\r\n\r\nx")), WK_INTERNAL, "chunks");
    static char endless[WK_CHANNEL_MAX_HEAD_SIZE + 1] = OK;
    assert_error(parse((wk_str){endless, sizeof endless}), WK_INTERNAL, "headers are larger");
}

static void count_done(wk_transfer *transfer)
{
    transfer->status++;
}

static void grpc_messages_split_anywhere(void **state)
{
    (void)state;
    wk_channel channel = {.loop = wk_loop_current()};
    wk_str pieces[] = {WK_STR("ab"), WK_STR(""), WK_STR("c")};
    wk_str framed = WK_STR("\0\0\0\0\3abc\0\0\0\0\0");

    for (size_t cut = 0; cut < framed.len; cut++) {
        wk_transfer full = {
            .pieces = pieces, .piece_count = 3, .done = count_done, .channel = &channel};
        wk_transfer empty = {.done = count_done, .channel = &channel};
        wk_client_call call;
        wk_client_call_init(&call, true);
        wk_client_call_add(&call, &full);
        wk_client_call_add(&call, &empty);
        char out[32];
        assert_int_equal(wk_client_call_write(&call, out, cut), cut);
        assert_int_equal(wk_client_call_write(&call, out + cut, 16), framed.len - cut);
        assert_memory_equal(out, framed.ptr, framed.len);

        wk_client_call_header(&call, WK_STR(":status"), WK_STR("200"));
        assert_ok(wk_client_call_read(&call, (wk_str){out, cut}));
        assert_ok(wk_client_call_read(&call, (wk_str){out + cut, framed.len - cut}));
        assert_true(full.status == 1 && empty.status == 1);
        assert_string_equal(wk_buf_text(&full.reply), "abc");
        assert_error(wk_client_call_read(&call, framed), WK_INTERNAL, "more replies");
        wk_client_call_fini(&call, NULL);
        wk_transfer_fini(&full);
    }
}

static void grpc_outcomes(void **state)
{
    (void)state;
    wk_client_call call;
    wk_client_call_init(&call, false);
    wk_client_call_header(&call, WK_STR(":status"), WK_STR("502"));
    assert_error(wk_client_call_outcome(&call), WK_INTERNAL, "HTTP status 502");
    wk_client_call_header(&call, WK_STR("grpc-status"), WK_STR("0"));
    assert_error(wk_client_call_outcome(&call), WK_INTERNAL, "without a reply");
    wk_client_call_header(&call, WK_STR("grpc-status"), WK_STR("99"));
    assert_error(wk_client_call_outcome(&call), WK_UNKNOWN, "gRPC status 99");
    wk_client_call_header(&call, WK_STR("grpc-status"), WK_STR("5"));
    wk_client_call_header(&call, WK_STR("grpc-message"), WK_STR("100%25 gone"));
    assert_error(wk_client_call_outcome(&call), WK_NOT_FOUND, "100% gone");
    wk_client_call_fini(&call, NULL);
}

static void run_group(void *failures)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(urls),           cmocka_unit_test(replies_split_anywhere),
        cmocka_unit_test(broken_replies), cmocka_unit_test(grpc_messages_split_anywhere),
        cmocka_unit_test(grpc_outcomes),
    };
    *(int *)failures = cmocka_run_group_tests(tests, NULL, NULL);
}

/* Transfers finish on a loop, so the tests run on one. */
int main(void)
{
    wk_loops *loops;
    assert_ok(wk_loops_new(1, NULL, &loops));
    int failures = 0;
    wk_loop_call(wk_loops_at(loops, 0), run_group, &failures);
    wk_loops_free(loops);
    return failures;
}
