/* http2_memory_test.c: a session goes on after it has been packed, at any byte of its input. */
#include "support.h"

#include "base/buf.h"
#include "net/http2_memory.h"

#define PREFACE NGHTTP2_CLIENT_MAGIC "\0\0\0\4\0\0\0\0\0"

/* Stream 1 puts "key: value" into the table of headers, and stream 3 takes it from there. */
#define CALLS                                                                                      \
    "\0\0\13\1\5\0\0\0\1\100\3key\5value"                                                          \
    "\0\0\4\3\0\0\0\0\1\0\0\0\10"                                                                  \
    "\0\0\1\1\5\0\0\0\3\276"

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *seen)
{
    (void)session, (void)name_size, (void)value_size, (void)flags;
    wk_buf_addf(seen, "%d %s=%s;", frame->hd.stream_id, (const char *)name, (const char *)value);
    return 0;
}

static void a_session_survives_packing(void **state)
{
    (void)state;
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    assert_int_equal(nghttp2_option_new(&option), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_option_set_no_http_messaging(option, 1);
    wk_http2_memory memory = {0};
    nghttp2_mem allocator = wk_http2_allocator(&memory);
    wk_buf seen = {0};
    nghttp2_session *session;
    assert_int_equal(nghttp2_session_server_new3(&session, callbacks, &seen, option, &allocator),
                     0);
    assert_int_equal(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, NULL, 0), 0);

    const wk_str input = WK_STR(PREFACE CALLS);
    for (size_t i = 0; i < input.len; i++) {
        wk_http2_memory_pack(&memory);
        assert_non_null(memory.packed);
        wk_http2_memory_unpack(&memory);
        assert_int_equal(nghttp2_session_mem_recv(session, (const uint8_t *)input.ptr + i, 1), 1);
    }
    assert_string_equal(wk_buf_text(&seen), "1 key=value;3 key=value;");

    nghttp2_session_del(session);
    wk_http2_memory_fini(&memory);
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    wk_buf_fini(&seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_session_survives_packing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
