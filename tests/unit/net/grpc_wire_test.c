/* grpc_wire_test.c: gRPC's header values, and its messages split at every byte. */
#include "support.h"

#include "base/clock.h"
#include "net/body.h"
#include "net/grpc_inbox.h"

static void timeouts(void **state)
{
    (void)state;
    const struct {
        const char *text;
        uint64_t ns;
    } good[] = {{"0n", 0},
                {"7u", 7000},
                {"250m", 250 * WK_MS},
                {"99999999S", 99999999 * WK_SECOND},
                {"2M", 120 * WK_SECOND},
                {"1H", 3600 * WK_SECOND},
                {"99999999H", WK_NEVER}};
    uint64_t ns;
    for (size_t i = 0; i < WK_COUNT_OF(good); i++) {
        assert_true(wk_grpc_timeout_parse(wk_str_of(good[i].text), &ns));
        assert_int_equal(ns, good[i].ns);
    }
    const char *bad[] = {"", "m", "5", "5s", "-5m", "1.5S", "5 m", "5mm"};
    for (size_t i = 0; i < WK_COUNT_OF(bad); i++)
        assert_false(wk_grpc_timeout_parse(wk_str_of(bad[i]), &ns));
}

static void content_types_and_codings(void **state)
{
    (void)state;
    assert_true(wk_grpc_is_content_type(WK_STR("application/grpc")));
    assert_true(wk_grpc_is_content_type(WK_STR("application/grpc+proto")));
    assert_false(wk_grpc_is_content_type(WK_STR("application/grpc-web")));
    wk_coding coding;
    assert_true(wk_grpc_coding_choose(WK_STR("identity, snappy, deflate,gzip"), &coding));
    assert_int_equal(coding, WK_CODING_ZLIB);
    assert_false(wk_grpc_coding_choose(WK_STR("identity,zstd"), &coding));
}

static void status_text_is_escaped(void **state)
{
    (void)state;
    char out[WK_GRPC_MAX_STATUS_SIZE + 1];
    out[wk_grpc_status_encode(WK_STR(" 5% of\r\n\xc3\xa9\0\xff "), out)] = '\0';
    assert_string_equal(out, "%205%25 of%0D%0A%C3%A9%00%EF%BF%BD%20");

    wk_buf text = {0};
    wk_grpc_status_decode(WK_STR("a%20%c3%A9 100% %zz%4"), &text);
    assert_string_equal(wk_buf_text(&text), "a \xc3\xa9 100% %zz%4");
    wk_buf_fini(&text);
}

static void long_status_text_is_cut_between_characters(void **state)
{
    (void)state;
    for (int padding = 0; padding < 12; padding++) {
        wk_buf text = {0};
        wk_buf_addf(&text, "x%*s", padding, "");
        for (int i = 0; i < 1000; i++)
            wk_buf_add_text(&text, "\xf0\x9f\x90\x9a");
        char out[WK_GRPC_MAX_STATUS_SIZE];
        size_t size = wk_grpc_status_encode(wk_buf_str(&text), out);
        assert_in_range(size, WK_GRPC_MAX_STATUS_SIZE - 16, WK_GRPC_MAX_STATUS_SIZE);
        text.len = 0;
        wk_grpc_status_decode((wk_str){out, size}, &text);
        assert_true(wk_utf8_valid(wk_buf_str(&text)));
        assert_true(wk_str_ends(wk_buf_str(&text), WK_STR("\x9a...")));
        wk_buf_fini(&text);
    }
}

static void add_message(wk_buf *buf, bool compressed, wk_str data)
{
    char prefix[WK_GRPC_PREFIX_SIZE];
    wk_grpc_prefix_write(prefix, compressed, (uint32_t)data.len);
    wk_buf_add(buf, prefix, sizeof prefix);
    wk_buf_add_str(buf, data);
}

/* Adds each message to out, and then '*' if it is compressed, or else '|'. */
static wk_error *feed(wk_grpc_inbox *inbox, wk_str bytes, wk_buf *out, wk_grpc_status *status)
{
    while (bytes.len) {
        wk_grpc_message message;
        WK_TRY(wk_grpc_inbox_read(inbox, &bytes, &message, status));
        if (!message.body)
            continue;
        wk_buf_add_str(out, message.data);
        wk_buf_add_char(out, message.is_compressed ? '*' : '|');
        wk_body_free(message.body);
    }
    return NULL;
}

static void messages_may_be_split_anywhere(void **state)
{
    (void)state;
    wk_buf input = {0};
    add_message(&input, false, WK_STR("first"));
    add_message(&input, true, WK_STR("packed"));
    add_message(&input, false, WK_STR(""));
    for (size_t step = 1; step <= input.len; step++) {
        wk_grpc_inbox inbox = {.has_coding = true};
        wk_buf out = {0};
        wk_grpc_status status;
        for (size_t at = 0; at < input.len; at += step)
            assert_ok(feed(&inbox, (wk_str){input.ptr + at, WK_MIN(step, input.len - at)}, &out,
                           &status));
        assert_ok(wk_grpc_inbox_end(&inbox));
        assert_string_equal(wk_buf_text(&out), "first|packed*|");
        wk_buf_fini(&out);
    }
    wk_buf_fini(&input);
}

static void a_large_message_is_whole_and_ends_aligned(void **state)
{
    (void)state;
    static char part[1000003];
    const size_t parts = 40;
    char prefix[WK_GRPC_PREFIX_SIZE];
    wk_grpc_prefix_write(prefix, false, (uint32_t)(parts * sizeof part));
    wk_grpc_inbox inbox = {0};
    wk_grpc_message message;
    wk_grpc_status status;
    assert_ok(wk_grpc_inbox_read(&inbox, &(wk_str){prefix, sizeof prefix}, &message, &status));
    for (size_t i = 0; i < parts; i++) {
        assert_null(message.body);
        memset(part, (int)i, sizeof part);
        assert_ok(wk_grpc_inbox_read(&inbox, &(wk_str){part, sizeof part}, &message, &status));
    }
    assert_int_equal(message.data.len, parts * sizeof part);
    assert_int_equal((uintptr_t)(message.data.ptr + message.data.len) % WK_BODY_ALIGNMENT, 0);
    for (size_t i = 0; i < parts; i++) {
        memset(part, (int)i, sizeof part);
        assert_true(memcmp(message.data.ptr + i * sizeof part, part, sizeof part) == 0);
    }
    wk_body_free(message.body);
}

static void broken_framing_has_a_status_and_a_cause(void **state)
{
    (void)state;
    const struct {
        wk_str bytes;
        bool has_coding;
        wk_grpc_status status;
        const char *cause;
    } cases[] = {
        {WK_STR("\1\0\0\0\1x"), false, WK_GRPC_INTERNAL, "no grpc-encoding"},
        {WK_STR("\2\0\0\0\1x"), true, WK_GRPC_INTERNAL, "flag 2, expected 0 or 1"},
        {WK_STR("\0\x80\0\0\0"), false, WK_GRPC_RESOURCE_EXHAUSTED, "2147483648 vs. 2147483647"},
    };
    wk_buf out = {0};
    wk_grpc_status status = WK_GRPC_OK;
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_grpc_inbox inbox = {.has_coding = cases[i].has_coding};
        assert_error(feed(&inbox, cases[i].bytes, &out, &status), WK_INVALID_ARG, cases[i].cause);
        assert_int_equal(status, cases[i].status);
        wk_grpc_inbox_clear(&inbox);
    }

    wk_grpc_inbox inbox = {0};
    assert_ok(feed(&inbox, WK_STR("\0\x7f"), &out, &status));
    assert_error(wk_grpc_inbox_end(&inbox), WK_INVALID_ARG, "2 bytes of a message's prefix");
    assert_ok(feed(&inbox, WK_STR("\xff\xff\xffxyz"), &out, &status));
    assert_error(wk_grpc_inbox_end(&inbox), WK_INVALID_ARG, "3 bytes of a message of 2147483647");
    assert_true(wk_body_capacity(inbox.body) <= (size_t)32 << 20);
    wk_grpc_inbox_clear(&inbox);
    assert_int_equal(out.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timeouts),
        cmocka_unit_test(content_types_and_codings),
        cmocka_unit_test(status_text_is_escaped),
        cmocka_unit_test(long_status_text_is_cut_between_characters),
        cmocka_unit_test(messages_may_be_split_anywhere),
        cmocka_unit_test(a_large_message_is_whole_and_ends_aligned),
        cmocka_unit_test(broken_framing_has_a_status_and_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
