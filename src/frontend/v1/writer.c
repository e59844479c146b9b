/* writer.c: see writer.h. Each field reserves the most that it can take, and is then written
 * unchecked. */
#include "frontend/v1/writer.h"

#include "base/proto_wire.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define FIRST_CAPACITY ((size_t)256)
#define NUMBER_ROOM ((size_t)24)
#define INDENT ((size_t)2)

static WK_COLD char *grow(wk_v1_writer *w, size_t extra)
{
    size_t capacity = WK_MAX(2 * w->capacity, w->len + extra + 1);
    char *larger = w->failed ? NULL : wk_arena_alloc(w->arena, capacity);
    if (!larger) {
        w->failed = true;
        return NULL;
    }
    if (w->ptr)
        memcpy(larger, w->ptr, w->len);
    w->ptr = larger;
    w->capacity = capacity;
    return larger + w->len;
}

/* The end, with room for `extra` bytes; or NULL. */
static char *reserve(wk_v1_writer *w, size_t extra)
{
    if (w->capacity - w->len > extra)
        return w->ptr + w->len;
    if (w->ptr || extra >= FIRST_CAPACITY)
        return grow(w, extra);
    w->ptr = wk_arena_alloc(w->arena, FIRST_CAPACITY);
    w->capacity = w->ptr ? FIRST_CAPACITY : 0;
    w->failed |= !w->ptr;
    return w->ptr;
}

static char *indent(const wk_v1_writer *w, char *at)
{
    if (w->form != WK_V1_TEXT)
        return at;
    memset(at, ' ', INDENT * w->depth);
    return at + INDENT * w->depth;
}

/* Writes the tag, or the name and two characters after it. `room` bytes of a value may follow. */
static char *begin(wk_v1_writer *w, wk_v1_key key, wk_wire_type type, const char *after,
                   size_t room)
{
    char *at = reserve(w, INDENT * w->depth + key.name.len + WK_VARINT_MAX + room);
    if (!at)
        return NULL;
    if (w->form == WK_V1_BINARY)
        return wk_proto_put_varint(at, WK_PROTO_TAG(key.number, type));
    return mempcpy(mempcpy(indent(w, at), key.name.ptr, key.name.len), after, 2);
}

static void end(wk_v1_writer *w, char *at)
{
    if (w->form != WK_V1_BINARY)
        *at++ = w->form == WK_V1_TEXT ? '\n' : ' ';
    w->len = (size_t)(at - w->ptr);
}

void wk_v1_put_unsigned(wk_v1_writer *w, wk_v1_key key, uint64_t value)
{
    char *at = begin(w, key, WK_WIRE_VARINT, ": ", NUMBER_ROOM);
    if (at)
        end(w, w->form == WK_V1_BINARY ? wk_proto_put_varint(at, value) : wk_print_u64(at, value));
}

void wk_v1_put_signed(wk_v1_writer *w, wk_v1_key key, int64_t value)
{
    char *at = begin(w, key, WK_WIRE_VARINT, ": ", NUMBER_ROOM);
    if (at)
        end(w, w->form == WK_V1_BINARY ? wk_proto_put_varint(at, (uint64_t)value)
                                       : wk_print_i64(at, value));
}

static char *print_float(char *at, float value)
{
    if (isnan(value))
        return stpcpy(at, "nan");
    int length = snprintf(at, NUMBER_ROOM, "%.*g", FLT_DIG, (double)value);
    if (strtof(at, NULL) != value)
        length = snprintf(at, NUMBER_ROOM, "%.*g", FLT_DECIMAL_DIG, (double)value);
    return at + length;
}

void wk_v1_put_float(wk_v1_writer *w, wk_v1_key key, float value)
{
    char *at = begin(w, key, WK_WIRE_FIXED32, ": ", NUMBER_ROOM);
    if (at)
        end(w,
            w->form == WK_V1_BINARY ? mempcpy(at, &value, sizeof value) : print_float(at, value));
}

void wk_v1_put_word(wk_v1_writer *w, wk_v1_key key, int64_t value, wk_str word)
{
    char *at = begin(w, key, WK_WIRE_VARINT, ": ", WK_VARINT_MAX + word.len);
    if (at)
        end(w, w->form == WK_V1_BINARY ? wk_proto_put_varint(at, (uint64_t)value)
                                       : mempcpy(at, word.ptr, word.len));
}

static char *escape(char *at, uint8_t c)
{
    static const char letters[] = {
        ['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['"'] = '"', ['\''] = '\'', ['\\'] = '\\'};
    if (c < sizeof letters && letters[c]) {
        *at++ = '\\';
        *at++ = letters[c];
    } else if (c < ' ' || c > '~') {
        *at++ = '\\';
        for (int shift = 6; shift >= 0; shift -= 3)
            *at++ = (char)('0' + (c >> shift & 7));
    } else {
        *at++ = (char)c;
    }
    return at;
}

void wk_v1_put_string(wk_v1_writer *w, wk_v1_key key, wk_str text)
{
    bool binary = w->form == WK_V1_BINARY;
    char *at = begin(w, key, WK_WIRE_BYTES, ": ", WK_VARINT_MAX + (binary ? 1 : 4) * text.len);
    if (!at)
        return;
    if (binary)
        at = wk_proto_put_varint(at, text.len);
    else
        *at++ = '"';
    for (size_t i = 0, valid_end = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if ((uint8_t)c >= 0x80 && i >= valid_end) {
            valid_end = i + wk_utf8_length((wk_str){text.ptr + i, text.len - i});
            if (valid_end == i)
                c = '?';
        }
        if (binary)
            *at++ = c;
        else
            at = escape(at, (uint8_t)c);
    }
    if (!binary)
        *at++ = '"';
    end(w, at);
}

void wk_v1_put_integers(wk_v1_writer *w, wk_v1_key key, const int64_t *values, size_t count)
{
    if (w->form != WK_V1_BINARY || count == 0) {
        for (size_t i = 0; i < count; i++)
            wk_v1_put_signed(w, key, values[i]);
        return;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += wk_proto_varint_size((uint64_t)values[i]);
    char *at = begin(w, key, WK_WIRE_BYTES, ": ", WK_VARINT_MAX + size);
    if (!at)
        return;
    at = wk_proto_put_varint(at, size);
    for (size_t i = 0; i < count; i++)
        at = wk_proto_put_varint(at, (uint64_t)values[i]);
    end(w, at);
}

size_t wk_v1_open(wk_v1_writer *w, wk_v1_key key)
{
    char *at = begin(w, key, WK_WIRE_BYTES, " {", 1);
    if (at)
        end(w, at + (w->form == WK_V1_BINARY)); /* a byte for the length, which most often does */
    w->depth++;
    return w->len;
}

void wk_v1_close(wk_v1_writer *w, size_t mark)
{
    w->depth--;
    char *at = reserve(w, INDENT * w->depth + WK_VARINT_MAX);
    if (!at || w->failed)
        return;
    if (w->form != WK_V1_BINARY) {
        at = indent(w, at);
        *at++ = '}';
        end(w, at);
        return;
    }
    size_t size = w->len - mark;
    size_t shift = wk_proto_varint_size(size) - 1;
    if (shift)
        memmove(w->ptr + mark + shift, w->ptr + mark, size);
    wk_proto_put_varint(w->ptr + mark - 1, size);
    w->len += shift;
}

void wk_v1_put_length(wk_v1_writer *w, uint32_t number, size_t size)
{
    char *at = reserve(w, (size_t)2 * WK_VARINT_MAX);
    if (at)
        end(w, wk_proto_put_length(at, number, size));
}

void wk_v1_put_raw(wk_v1_writer *w, wk_str bytes)
{
    char *at = bytes.len ? reserve(w, bytes.len) : NULL;
    if (at)
        end(w, mempcpy(at, bytes.ptr, bytes.len));
}

wk_error *wk_v1_written(const wk_v1_writer *w, wk_str *out)
{
    *out = w->len ? (wk_str){w->ptr, w->len - (w->form == WK_V1_LINE)} : WK_STR("");
    return w->failed ? wk_error_no_memory() : NULL;
}
