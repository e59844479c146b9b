/* proto_wire_test.c: the reader and the writer against bytes worked out from protobuf's rules. */
#include "support.h"

#include "base/proto_wire.h"

static void assert_bytes(wk_str found, wk_str expected)
{
    assert_int_equal(found.len, expected.len);
    assert_memory_equal(found.ptr, expected.ptr, expected.len);
}

static void varints_of_every_length_come_back(void **state)
{
    (void)state;
    for (int bits = 0; bits <= 64; bits++) {
        uint64_t value = bits ? UINT64_MAX >> (64 - bits) : 0;
        char bytes[WK_VARINT_MAX];
        size_t size = (size_t)(wk_proto_put_varint(bytes, value) - bytes);
        assert_int_equal(size, bits ? (bits + 6) / 7 : 1);
        assert_int_equal(wk_proto_varint_size(value), size);
        uint64_t read;
        assert_false(wk_proto_take_varint(&(wk_str){bytes, size - 1}, &read));
        wk_str rest = {bytes, size};
        assert_true(wk_proto_take_varint(&rest, &read));
        assert_int_equal(read, value);
        assert_int_equal(rest.len, 0);
    }
}

static void writes_each_kind_of_field(void **state)
{
    (void)state;
    wk_buf buf = {0};
    wk_proto_add_varint(&buf, 1, 150);
    wk_proto_add_bytes(&buf, 16, WK_STR("hi"));
    wk_proto_add_double(&buf, 3, 1.0);
    wk_proto_add_packed(&buf, 4, (int64_t[]){3, -1}, 2);
    wk_proto_add_packed(&buf, 5, NULL, 0);
    assert_bytes(wk_buf_str(&buf), WK_STR("\x08\x96\x01"
                                          "\x82\x01\x02hi"
                                          "\x19\0\0\0\0\0\0\xf0\x3f"
                                          "\x22\x0b\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
    wk_buf_fini(&buf);
}

static void nested_messages_get_their_length(void **state)
{
    (void)state;
    static char contents[20000];
    for (size_t i = 0; i < sizeof contents; i++)
        contents[i] = (char)i;
    const size_t sizes[] = {0, 127, 128, 16383, 16384};
    for (size_t i = 0; i < WK_COUNT_OF(sizes); i++) {
        wk_buf buf = {0};
        size_t mark = wk_proto_open(&buf, 7);
        wk_buf_add(&buf, contents, sizes[i]);
        wk_proto_close(&buf, mark);
        assert_int_equal(buf.len, wk_proto_bytes_size(7, sizes[i]));
        wk_proto_reader reader = {.rest = wk_buf_str(&buf)};
        wk_proto_field field;
        assert_true(wk_proto_next(&reader, &field));
        assert_int_equal(field.tag, WK_PROTO_BYTES(7));
        assert_bytes(field.bytes, (wk_str){contents, sizes[i]});
        wk_buf_fini(&buf);
    }
}

static void groups_are_skipped(void **state)
{
    (void)state;
    wk_proto_reader reader = {.rest = WK_STR("\x0b\x10\x01\x13\x14\x0c"
                                             "\x1d\x01\0\0\0"
                                             "\x0b\x0c")};
    wk_proto_field field;
    assert_true(wk_proto_next(&reader, &field));
    assert_int_equal(field.tag, WK_PROTO_TAG(3, WK_WIRE_FIXED32));
    assert_int_equal(field.value, 1);
    assert_false(wk_proto_next(&reader, &field));
    assert_false(reader.malformed);
}

static void broken_messages_are_malformed(void **state)
{
    (void)state;
    char deep[202];
    memset(deep, 0x0b, 101);
    memset(deep + 101, 0x0c, 101);
    const wk_str broken[] = {
        WK_STR("\x08"),
        WK_STR("\x0a\x02x"),
        WK_STR("\x02\0"),
        WK_STR("\x0e\0"),
        WK_STR("\x09\0\0\0\0\0\0\0"),
        WK_STR("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
        WK_STR("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
        WK_STR("\x88\x80\x80\x80\x10\x01"),
        WK_STR("\x0b"),
        WK_STR("\x0c"),
        WK_STR("\x0b\x14"),
        {deep, sizeof deep},
    };
    for (size_t i = 0; i < WK_COUNT_OF(broken); i++) {
        wk_proto_reader reader = {.rest = broken[i]};
        wk_proto_field field;
        assert_false(wk_proto_next(&reader, &field));
        assert_true(reader.malformed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_of_every_length_come_back),
        cmocka_unit_test(writes_each_kind_of_field),
        cmocka_unit_test(nested_messages_get_their_length),
        cmocka_unit_test(groups_are_skipped),
        cmocka_unit_test(broken_messages_are_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
