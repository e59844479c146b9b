/* compress_test.c: both codings, both ways, and input that is damaged or expands too far. */
#include "support.h"

#include "net/body.h"
#include "net/compress.h"

/* "hello", from Python's gzip.compress and zlib.compress. */
#define GZIP_HELLO                                                                                 \
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xcb\x48\xcd\xc9\xc9\x07\x00\x86\xa6\x10\x36\x05\x00" \
    "\x00\x00"
#define ZLIB_HELLO "\x78\x9c\xcb\x48\xcd\xc9\xc9\x07\x00\x06\x2c\x02\x15"

/* In the smallest steps there are. */
static wk_error *decompress(wk_coding coding, wk_str input, size_t max_size, size_t aligned_offset,
                            wk_coded *out, wk_excess *excess)
{
    wk_coder *coder = wk_decompressor_new(coding, input, max_size, aligned_offset);
    assert_non_null(coder);
    for (bool is_done = false; !is_done;) {
        ptrdiff_t effort = 1;
        is_done = wk_coder_run(coder, &effort);
        assert_true(effort > -((ptrdiff_t)512 << 10));
    }
    return wk_coder_finish(coder, out, excess);
}

static void expect_text(wk_coding coding, wk_str input, wk_str expected)
{
    wk_coded out;
    assert_ok(decompress(coding, input, expected.len, 7, &out, NULL));
    assert_true(wk_str_eq(out.data, expected));
    assert_int_equal((uintptr_t)(out.data.ptr + 7) % WK_BODY_ALIGNMENT, 0);
    wk_body_free(out.body);
}

static void reads_what_others_wrote(void **state)
{
    (void)state;
    expect_text(WK_CODING_GZIP, WK_STR(GZIP_HELLO), WK_STR("hello"));
    expect_text(WK_CODING_GZIP, WK_STR(GZIP_HELLO GZIP_HELLO), WK_STR("hellohello"));
    expect_text(WK_CODING_ZLIB, WK_STR(ZLIB_HELLO), WK_STR("hello"));
}

static wk_error *compress(wk_coding coding, int level, const wk_str *pieces, size_t count,
                          wk_coded *out)
{
    wk_coder *coder = wk_compressor_new(coding, level, pieces, count);
    assert_non_null(coder);
    return wk_coder_finish(coder, out, NULL);
}

static void pieces_come_back_as_one(void **state)
{
    (void)state;
    static char noise[3 << 20];
    uint32_t seed = 1;
    for (size_t i = 0; i < sizeof noise; i++) {
        seed = seed * 1664525 + 1013904223;
        noise[i] = (char)(seed >> 26);
    }
    wk_str pieces[] = {{noise, 10}, {noise, 0}, {noise + 10, sizeof noise - 10}};
    for (wk_coding coding = WK_CODING_GZIP; coding <= WK_CODING_ZLIB; coding++) {
        wk_coded packed;
        assert_ok(compress(coding, 1, pieces, WK_COUNT_OF(pieces), &packed));
        assert_true(packed.data.len < sizeof noise);
        expect_text(coding, packed.data, (wk_str){noise, sizeof noise});
        wk_body_free(packed.body);

        assert_ok(compress(coding, 6, NULL, 0, &packed));
        expect_text(coding, packed.data, WK_STR(""));
        wk_body_free(packed.body);
    }
}

static void expect_refusal(wk_coding coding, wk_str input, size_t max_size, const char *part)
{
    wk_coded out;
    wk_excess excess;
    assert_error(decompress(coding, input, max_size, 0, &out, &excess), WK_INVALID_ARG, part);
    assert_null(out.body);
    assert_int_equal(excess, strstr(part, "limit") ? WK_BEYOND_SIZE : WK_WITHIN_LIMITS);
}

static void bad_input_is_named(void **state)
{
    (void)state;
    for (size_t len = 0; len < sizeof GZIP_HELLO - 1; len++)
        expect_refusal(WK_CODING_GZIP, (wk_str){GZIP_HELLO, len}, 99, "cut short");
    expect_refusal(WK_CODING_GZIP, WK_STR(ZLIB_HELLO), 99, "not valid gzip");
    expect_refusal(WK_CODING_ZLIB, WK_STR(GZIP_HELLO), 99, "not valid deflate");
    expect_refusal(WK_CODING_ZLIB, WK_STR(ZLIB_HELLO "xyz"), 99, "3 bytes follow");
    expect_refusal(WK_CODING_ZLIB, WK_STR(ZLIB_HELLO), 4, "limit of 4 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_others_wrote),
        cmocka_unit_test(pieces_come_back_as_one),
        cmocka_unit_test(bad_input_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
