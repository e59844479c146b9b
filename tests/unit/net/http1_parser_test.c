/* http1_parser_test.c: heads and chunked bodies, each split at every byte. Input is copied to a
 * heap block of its exact size, so that ASan sees a read past its end. */
#include "support.h"

#include "base/buf.h"
#include "net/http1_parser.h"

#define MAX_HEAD_SIZE 4096
#define POST "POST / HTTP/1.1\r\n"

typedef struct {
    wk_http1_scan scan;
    wk_http1_head head;
    wk_http1_refusal refusal;
    wk_header headers[WK_HTTP1_MAX_HEADERS + 1];
    char *text;
} parsed;

static void parse(wk_str input, size_t split, parsed *out)
{
    free(out->text);
    *out = (parsed){.text = malloc(input.len)};
    assert_non_null(out->text);
    memcpy(out->text, input.ptr, input.len);
    bool valid =
        wk_http1_scan_head(&out->scan, (wk_str){out->text, split}, MAX_HEAD_SIZE, &out->refusal) &&
        (out->scan.complete || wk_http1_scan_head(&out->scan, (wk_str){out->text, input.len},
                                                  MAX_HEAD_SIZE, &out->refusal)) &&
        (!out->scan.complete ||
         wk_http1_parse_head(&out->scan, out->text, out->headers, &out->head, &out->refusal));
    assert_int_equal(valid, out->refusal.status == 0);
}

static parsed result;

static void assert_str(wk_str found, const char *expected)
{
    if (!wk_str_eq(found, wk_str_of(expected)))
        fail_msg("expected '%s', got '%.*s'", expected, WK_STR_ARG(found));
}

static void reads_a_head_split_anywhere(void **state)
{
    (void)state;
    wk_str input = WK_STR("POST /v2/models/a%20b/infer?x=1?y HTTP/1.1\r\nHost: h\r\nEmpty:\r\n"
                          "content-LENGTH: \t 4 \r\nX-Text:caf\xc3\xa9 au\tlait\r\n\r\nbody");
    for (size_t split = 0; split <= input.len; split++) {
        parse(input, split, &result);
        assert_int_equal(result.refusal.status, 0);
        assert_int_equal(result.scan.size, input.len - 4);
        assert_str(result.head.method, "POST");
        assert_str(result.head.path, "/v2/models/a%20b/infer");
        assert_str(result.head.query, "x=1?y");
        assert_int_equal(result.head.content_length, 4);
        assert_int_equal(result.head.header_count, 4);
        assert_string_equal(result.headers[1].value.ptr, "");
        assert_string_equal(result.headers[2].name.ptr, "content-LENGTH");
        assert_string_equal(result.headers[2].value.ptr, "4");
        assert_str(result.headers[3].value, "caf\xc3\xa9 au\tlait");
    }
}

static void understands_targets_and_connections(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        const char *path;
        bool keep_alive;
        bool chunked;
        bool expects_continue;
    } cases[] = {
        {"GET / HTTP/1.1\r\n\r\n", "/", .keep_alive = true},
        {"GET / HTTP/1.0\r\n\r\n", .path = "/"},
        {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", "/", .keep_alive = true},
        {"GET / HTTP/1.1\r\nConnection: TE , close\r\n\r\n", .path = "/"},
        {"GET http://host:80/v2?a HTTP/1.1\r\n\r\n", "/v2", .keep_alive = true},
        {"GET HTTP://host HTTP/1.1\r\n\r\n", "/", .keep_alive = true},
        {"OPTIONS * HTTP/1.1\r\n\r\n", "*", .keep_alive = true},
        {POST "Transfer-Encoding: Chunked\r\n\r\n", "/", .keep_alive = true, .chunked = true},
        {POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", "/", .keep_alive = true},
        {POST "Expect: 100-Continue\r\n\r\n", "/", .keep_alive = true, .expects_continue = true},
        {"POST / HTTP/1.0\r\nExpect: 100-continue\r\n\r\n", .path = "/"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        parse(wk_str_of(cases[i].text), 0, &result);
        assert_string_equal(result.refusal.message, "");
        assert_str(result.head.path, cases[i].path);
        assert_int_equal(result.head.keep_alive, cases[i].keep_alive);
        assert_int_equal(result.head.chunked, cases[i].chunked);
        assert_int_equal(result.head.expects_continue, cases[i].expects_continue);
    }
}

static void expect_refusal(wk_str input, int status, const char *part)
{
    for (size_t split = 0; split <= input.len; split++) {
        parse(input, split, &result);
        if (result.refusal.status != status || !strstr(result.refusal.message, part))
            fail_msg("'%.*s' gave %d '%s'", WK_STR_ARG(input), result.refusal.status,
                     result.refusal.message);
    }
}

static void refuses_what_two_readers_could_read_differently(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int status;
        const char *part;
    } cases[] = {
        {POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "both"},
        {POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "disagree"},
        {POST "Content-Length: +1\r\n\r\n", 400, "got '+1'"},
        {POST "Content-Length: -1\r\n\r\n", 400, "got '-1'"},
        {POST "Content-Length: 0x1\r\n\r\n", 400, "got '0x1'"},
        {POST "Content-Length: 1, 1\r\n\r\n", 400, "got '1, 1'"},
        {POST "Content-Length:\r\n\r\n", 400, "got ''"},
        {POST "Content-Length: 18446744073709551616\r\n\r\n", 400, "number of bytes"},
        {POST "Content-Length : 1\r\n\r\n", 400, "0x20 after 'Content-Length'"},
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", 501, "got 'gzip, chunked'"},
        {POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "once"},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "HTTP/1.0"},
        {POST "Host: a\r\nHost: b\r\n\r\n", 400, "Host"},
        {POST "A: b\r\n c\r\n\r\n", 400, "another line"},
        {POST "A: b\nC: d\r\n\r\n", 400, "line 2"},
        {POST "A: b\rC: d\r\n\r\n", 400, "0x0d"},
        {POST ": b\r\n\r\n", 400, "Name: value"},
        {POST "Expect: magic\r\n\r\n", 417, "magic"},
        {"GET /a b HTTP/1.1\r\n\r\n", 400, "got 'b HTTP/1.1'"},
        {"GET  / HTTP/1.1\r\n\r\n", 400, "request line"},
        {"GET /\r\n\r\n", 400, "request line"},
        {"G\r\n\r\n", 400, "request line"},
        {"GET / HTTP/1.2\r\n\r\n", 505, "got 'HTTP/1.2'"},
        {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505, "gRPC"},
        {"\x16\x03\x01", 400, "TLS"},
        {"{}", 400, "method"},
    };
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++)
        expect_refusal(wk_str_of(cases[i].text), cases[i].status, cases[i].part);
    expect_refusal(WK_STR(POST "A: b\0c\r\n\r\n"), 400, "0x00");
}

static void names_are_made_of_token_characters(void **state)
{
    (void)state;
    static const char tokens[] = "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyz"
                                 "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for (int byte = 0; byte < 256; byte++) {
        char text[] = POST "?a: b\r\n\r\n";
        text[sizeof POST - 1] = (char)byte;
        parse((wk_str){text, sizeof text - 1}, 0, &result);
        assert_int_equal(result.refusal.status, memchr(tokens, byte, sizeof tokens - 1) ? 0 : 400);
    }
}

static void limits_are_exact(void **state)
{
    (void)state;
    for (int extra = 0; extra <= 1; extra++) {
        wk_buf text = {0};
        wk_buf_addf(&text, POST "A:%*s\r\n\r\n", MAX_HEAD_SIZE - 23 + extra, "");
        parse(wk_buf_str(&text), 100, &result);
        assert_int_equal(result.refusal.status, extra ? 431 : 0);

        text.len = sizeof POST - 1;
        for (int i = 0; i < WK_HTTP1_MAX_HEADERS + extra; i++)
            wk_buf_add_text(&text, "A: b\r\n");
        wk_buf_add_text(&text, "\r\n");
        parse(wk_buf_str(&text), 100, &result);
        assert_int_equal(result.refusal.status, extra ? 431 : 0);

        text.len = 0;
        wk_buf_addf(&text, "GET /%0*d", MAX_HEAD_SIZE - 6 + extra, 0);
        parse(wk_buf_str(&text), 100, &result);
        assert_int_equal(result.refusal.status, extra ? 414 : 0);
        wk_buf_fini(&text);
    }
}

/* Returns how many bytes of input were left. */
static size_t decode(wk_str input, size_t split, wk_buf *body, wk_http1_refusal *refusal)
{
    wk_http1_chunks chunks = {0};
    wk_str parts[] = {{input.ptr, split}, {input.ptr + split, input.len - split}};
    *refusal = (wk_http1_refusal){0};
    for (wk_str *part = parts; part < parts + 2 && !refusal->status; part++) {
        wk_str data;
        while (part->len && !chunks.complete && wk_http1_next_chunk(&chunks, part, &data, refusal))
            wk_buf_add_str(body, data);
    }
    return parts[0].len + parts[1].len;
}

static void reads_chunks_split_anywhere(void **state)
{
    (void)state;
    wk_str input =
        WK_STR("3\r\nabc\r\n00A ;name=\"v\"\r\n0\r\n\r\n12345\r\n0\r\nSum: 1\r\n\r\nGET");
    for (size_t split = 0; split <= input.len; split++) {
        wk_buf body = {0};
        wk_http1_refusal refusal;
        assert_int_equal(decode(input, split, &body, &refusal), 3);
        assert_int_equal(refusal.status, 0);
        assert_string_equal(wk_buf_text(&body), "abc0\r\n\r\n12345");
        wk_buf_fini(&body);
    }
}

static void refuses_malformed_chunks(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "\r\n",     "-1\r\n",     "0x1\r\n",           "1 1\r\n",
        "1\na\r\n", "1;a\nb\r\n", "1\r\nab\r\n",       "1\r\na\n",
        "0\r\n\n",  "0\r\n\rX",   "0\r\nGET / HTTP/1", "10000000000000000\r\n",
    };
    wk_buf body = {0};
    wk_http1_refusal refusal;
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        for (size_t split = 0; split <= strlen(cases[i]); split++) {
            decode(wk_str_of(cases[i]), split, &body, &refusal);
            assert_int_equal(refusal.status, 400);
        }
    }
    wk_buf endless = {0};
    wk_buf_addf(&endless, "1;%0*d", (int)WK_HTTP1_MAX_CHUNK_TEXT, 0);
    decode(wk_buf_str(&endless), 0, &body, &refusal);
    assert_int_equal(refusal.status, 431);
    wk_buf_fini(&endless);
    wk_buf_fini(&body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_head_split_anywhere),
        cmocka_unit_test(understands_targets_and_connections),
        cmocka_unit_test(refuses_what_two_readers_could_read_differently),
        cmocka_unit_test(names_are_made_of_token_characters),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(reads_chunks_split_anywhere),
        cmocka_unit_test(refuses_malformed_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
