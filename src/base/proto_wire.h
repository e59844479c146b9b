/* proto_wire.h: reads and writes protobuf's wire format one field at a time, with no schema and no
 * tree. The reader allocates nothing and borrows its message. */
#pragma once

#include "base/buf.h"

#define WK_VARINT_MAX 10

typedef enum {
    WK_WIRE_VARINT,
    WK_WIRE_FIXED64,
    WK_WIRE_BYTES, /* also strings, messages and packed lists */
    WK_WIRE_GROUP,
    WK_WIRE_GROUP_END,
    WK_WIRE_FIXED32,
} wk_wire_type;

/* A field's number with its wire type. Switch on it: a known number with the wrong type then counts
 * as an unknown field, as it does in protobuf's own parsers. */
#define WK_PROTO_TAG(number, type) ((uint32_t)(number) << 3 | (uint32_t)(type))
#define WK_PROTO_VARINT(number) WK_PROTO_TAG(number, WK_WIRE_VARINT)
#define WK_PROTO_BYTES(number) WK_PROTO_TAG(number, WK_WIRE_BYTES)

typedef struct {
    uint32_t tag;
    uint64_t value; /* a varint, or the bits of a fixed field; else 0 */
    wk_str bytes;   /* the contents of a WK_WIRE_BYTES field; else empty */
} wk_proto_field;

/* Start with {.rest = message}. */
typedef struct {
    wk_str rest;
    bool malformed;
} wk_proto_reader;

/* The slow halves of the two functions below. */
bool wk_proto_take_long_varint(wk_str *rest, uint64_t *out);
bool wk_proto_next_slowly(wk_proto_reader *reader, wk_proto_field *field);

/* Takes a varint off the front, as for a packed list. False if no whole one is there. */
static inline bool wk_proto_take_varint(wk_str *rest, uint64_t *out)
{
    if (!rest->len || (uint8_t)rest->ptr[0] >= 0x80)
        return wk_proto_take_long_varint(rest, out);
    *out = (uint8_t)rest->ptr[0];
    *rest = (wk_str){rest->ptr + 1, rest->len - 1};
    return true;
}

/* False at the end of the message, and where it is broken: look at `malformed` after the loop.
 * Groups are skipped. */
static inline bool wk_proto_next(wk_proto_reader *reader, wk_proto_field *field)
{
    const uint8_t *at = (const uint8_t *)reader->rest.ptr;
    size_t left = reader->rest.len;
    if (left == 0)
        return false;
    /* Most fields are short strings or messages with a low number. */
    if (left < 2 || (at[0] & 0x87) != WK_WIRE_BYTES || at[0] < 8 || at[1] >= 0x80 ||
        at[1] > left - 2)
        return wk_proto_next_slowly(reader, field);
    size_t size = at[1];
    *field = (wk_proto_field){.tag = at[0], .bytes = {(const char *)at + 2, size}};
    reader->rest = (wk_str){(const char *)at + 2 + size, left - 2 - size};
    return true;
}

/* Takes the next text or message of this number off the front. False if there is none before the
 * end, or before a break. */
static inline bool wk_proto_take_bytes(wk_str *rest, uint32_t number, wk_str *out)
{
    wk_proto_reader reader = {.rest = *rest};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        if (field.tag == WK_PROTO_BYTES(number)) {
            *rest = reader.rest;
            *out = field.bytes;
            return true;
        }
    }
    return false;
}

/* ---- Writing into memory that is known to have room. Each returns the new end. ---- */

static inline size_t wk_proto_varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

/* The size of a whole WK_WIRE_BYTES field with `size` bytes of contents. */
static inline size_t wk_proto_bytes_size(uint32_t number, size_t size)
{
    return wk_proto_varint_size(WK_PROTO_BYTES(number)) + wk_proto_varint_size(size) + size;
}

static inline char *wk_proto_put_varint(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* What precedes `size` bytes of contents. */
static inline char *wk_proto_put_length(char *out, uint32_t number, size_t size)
{
    return wk_proto_put_varint(wk_proto_put_varint(out, WK_PROTO_BYTES(number)), size);
}

static inline char *wk_proto_put_bytes(char *out, uint32_t number, wk_str bytes)
{
    out = wk_proto_put_length(out, number, bytes.len);
    if (bytes.len)
        memcpy(out, bytes.ptr, bytes.len);
    return out + bytes.len;
}

/* ---- Writing into a wk_buf. A field is written even if it has its default value. ---- */

/* Also for bool, enums and signed integers, which convert as they are. */
void wk_proto_add_varint(wk_buf *buf, uint32_t number, uint64_t value);
void wk_proto_add_double(wk_buf *buf, uint32_t number, double value);
void wk_proto_add_bytes(wk_buf *buf, uint32_t number, wk_str bytes);

/* What precedes `size` bytes of contents that the caller writes or sends by itself. */
void wk_proto_add_length(wk_buf *buf, uint32_t number, size_t size);

/* A packed list of int64. Writes nothing for an empty one. */
void wk_proto_add_packed(wk_buf *buf, uint32_t number, const int64_t *values, size_t count);

/* Opens a nested message, and returns the mark that closes it. Closing moves contents of more
 * than 127 bytes, so give large ones their size first with wk_proto_add_length. */
size_t wk_proto_open(wk_buf *buf, uint32_t number);
void wk_proto_close(wk_buf *buf, size_t mark);
