/* proto_wire.c: see proto_wire.h. */
#include "base/proto_wire.h"

#define MAX_GROUP_DEPTH 100
#define MAX_FIELD_HEAD ((size_t)2 * WK_VARINT_MAX)

static void skip(wk_str *rest, size_t size)
{
    *rest = (wk_str){rest->ptr + size, rest->len - size};
}

bool wk_proto_take_long_varint(wk_str *rest, uint64_t *out)
{
    uint64_t value = 0;
    size_t limit = WK_MIN(rest->len, (size_t)WK_VARINT_MAX);
    for (size_t i = 0; i < limit; i++) {
        uint8_t byte = (uint8_t)rest->ptr[i];
        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            *out = value;
            skip(rest, i + 1);
            return true;
        }
    }
    return false;
}

static bool take_fixed(wk_str *rest, size_t size, uint64_t *out)
{
    if (rest->len < size)
        return false;
    memcpy(out, rest->ptr, size);
    skip(rest, size);
    return true;
}

static bool take_bytes(wk_str *rest, wk_str *out)
{
    uint64_t size;
    if (!wk_proto_take_varint(rest, &size) || size > rest->len)
        return false;
    *out = (wk_str){rest->ptr, size};
    skip(rest, size);
    return true;
}

static bool take_field(wk_str *rest, wk_proto_field *field)
{
    uint64_t tag;
    if (!wk_proto_take_varint(rest, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *field = (wk_proto_field){.tag = (uint32_t)tag, .bytes = WK_STR("")};
    switch (tag & 7) {
    case WK_WIRE_VARINT:
        return wk_proto_take_varint(rest, &field->value);
    case WK_WIRE_FIXED64:
        return take_fixed(rest, 8, &field->value);
    case WK_WIRE_FIXED32:
        return take_fixed(rest, 4, &field->value);
    case WK_WIRE_BYTES:
        return take_bytes(rest, &field->bytes);
    case WK_WIRE_GROUP:
    case WK_WIRE_GROUP_END:
        return true;
    default:
        return false;
    }
}

bool wk_proto_next_slowly(wk_proto_reader *reader, wk_proto_field *field)
{
    uint32_t groups[MAX_GROUP_DEPTH];
    size_t depth = 0;
    while (take_field(&reader->rest, field)) {
        uint32_t type = field->tag & 7;
        if (type == WK_WIRE_GROUP) {
            if (depth == MAX_GROUP_DEPTH)
                break;
            groups[depth++] = field->tag >> 3;
        } else if (type == WK_WIRE_GROUP_END) {
            if (depth == 0 || groups[--depth] != field->tag >> 3)
                break;
            if (depth == 0 && reader->rest.len == 0)
                return false;
        } else if (depth == 0) {
            return true;
        }
    }
    *reader = (wk_proto_reader){.malformed = true};
    return false;
}

static void advance_to(wk_buf *buf, const char *end)
{
    buf->len = (size_t)(end - buf->ptr);
}

void wk_proto_add_varint(wk_buf *buf, uint32_t number, uint64_t value)
{
    char *out = wk_buf_reserve(buf, MAX_FIELD_HEAD);
    if (!out)
        return;
    out = wk_proto_put_varint(out, WK_PROTO_VARINT(number));
    advance_to(buf, wk_proto_put_varint(out, value));
}

void wk_proto_add_double(wk_buf *buf, uint32_t number, double value)
{
    char *out = wk_buf_reserve(buf, MAX_FIELD_HEAD);
    if (!out)
        return;
    out = wk_proto_put_varint(out, WK_PROTO_TAG(number, WK_WIRE_FIXED64));
    memcpy(out, &value, sizeof value);
    advance_to(buf, out + sizeof value);
}

void wk_proto_add_length(wk_buf *buf, uint32_t number, size_t size)
{
    char *out = wk_buf_reserve(buf, MAX_FIELD_HEAD);
    if (out)
        advance_to(buf, wk_proto_put_length(out, number, size));
}

void wk_proto_add_bytes(wk_buf *buf, uint32_t number, wk_str bytes)
{
    char *out = wk_buf_reserve(buf, MAX_FIELD_HEAD + bytes.len);
    if (out)
        advance_to(buf, wk_proto_put_bytes(out, number, bytes));
}

void wk_proto_add_packed(wk_buf *buf, uint32_t number, const int64_t *values, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += wk_proto_varint_size((uint64_t)values[i]);
    char *out = count ? wk_buf_reserve(buf, MAX_FIELD_HEAD + size) : NULL;
    if (!out)
        return;
    out = wk_proto_put_length(out, number, size);
    for (size_t i = 0; i < count; i++)
        out = wk_proto_put_varint(out, (uint64_t)values[i]);
    advance_to(buf, out);
}

size_t wk_proto_open(wk_buf *buf, uint32_t number)
{
    wk_proto_add_length(buf, number, 0);
    return buf->len;
}

void wk_proto_close(wk_buf *buf, size_t mark)
{
    size_t size = buf->len - mark;
    size_t extra = wk_proto_varint_size(size) - 1;
    if (buf->failed || (extra && !wk_buf_reserve(buf, extra)))
        return;
    if (extra)
        memmove(buf->ptr + mark + extra, buf->ptr + mark, size);
    wk_proto_put_varint(buf->ptr + mark - 1, size);
    buf->len += extra;
}
