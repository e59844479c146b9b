/* buf.c: see buf.h. Capacity always exceeds len, so that there is room for a NUL. */
#include "base/buf.h"

#include <stdio.h>

void wk_buf_fini(wk_buf *buf)
{
    free(buf->ptr);
    *buf = (wk_buf){0};
}

char *wk_buf_grow(wk_buf *buf, size_t extra)
{
    char *grown = NULL;
    size_t capacity = 0;
    if (!buf->failed && extra < SIZE_MAX / 2 - buf->len) {
        capacity = WK_MAX(buf->len + extra + 1, WK_MAX(buf->capacity * 2, (size_t)128));
        grown = realloc(buf->ptr, capacity);
    }
    if (!grown) {
        buf->failed = true;
        return NULL;
    }
    buf->ptr = grown;
    buf->capacity = capacity;
    return grown + buf->len;
}

void wk_buf_vaddf(wk_buf *buf, const char *format, va_list args)
{
    va_list measured;
    va_copy(measured, args);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    char *end = length > 0 ? wk_buf_reserve(buf, (size_t)length) : NULL;
    if (end) {
        vsnprintf(end, (size_t)length + 1, format, args);
        buf->len += (size_t)length;
    }
}

void wk_buf_addf(wk_buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(buf, format, args);
    va_end(args);
}

char *wk_print_u64(char *out, uint64_t value)
{
    size_t count = 1;
    for (uint64_t bound = 10; count < WK_DECIMAL_MAX && value >= bound; bound *= 10)
        count++;
    for (size_t i = count; i-- > 0; value /= 10)
        out[i] = (char)('0' + value % 10);
    return out + count;
}

char *wk_print_i64(char *out, int64_t value)
{
    if (value >= 0)
        return wk_print_u64(out, (uint64_t)value);
    *out = '-';
    return wk_print_u64(out + 1, 0 - (uint64_t)value);
}

void wk_buf_add_u64(wk_buf *buf, uint64_t value)
{
    char *end = wk_buf_reserve(buf, WK_DECIMAL_MAX);
    if (end)
        buf->len = (size_t)(wk_print_u64(end, value) - buf->ptr);
}

void wk_buf_add_i64(wk_buf *buf, int64_t value)
{
    char *end = wk_buf_reserve(buf, WK_DECIMAL_MAX);
    if (end)
        buf->len = (size_t)(wk_print_i64(end, value) - buf->ptr);
}

static void add_escape(wk_buf *buf, unsigned char c)
{
    static const char shorthand[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                     ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    if (c < sizeof shorthand && shorthand[c])
        wk_buf_add(buf, (char[]){'\\', shorthand[c]}, 2);
    else
        wk_buf_addf(buf, "\\u%04X", c < 0x80 ? c : 0xfffdU);
}

void wk_buf_add_json_string(wk_buf *buf, wk_str text)
{
    wk_buf_add_char(buf, '"');
    size_t copied = 0;
    for (size_t at = 0; at < text.len;) {
        unsigned char c = (unsigned char)text.ptr[at];
        size_t plain = c < 0x80 ? c >= ' ' && c != '"' && c != '\\'
                                : wk_utf8_length((wk_str){text.ptr + at, text.len - at});
        if (plain) {
            at += plain;
            continue;
        }
        wk_buf_add(buf, text.ptr + copied, at - copied);
        add_escape(buf, c);
        copied = ++at;
    }
    if (copied < text.len)
        wk_buf_add(buf, text.ptr + copied, text.len - copied);
    wk_buf_add_char(buf, '"');
}

const char *wk_buf_text(wk_buf *buf)
{
    char *end = buf->failed ? NULL : wk_buf_reserve(buf, 0);
    if (!end)
        return "";
    *end = '\0';
    return buf->ptr;
}

char *wk_buf_take(wk_buf *buf)
{
    wk_buf_text(buf);
    char *text = NULL;
    if (!buf->failed) {
        text = buf->ptr;
        buf->ptr = NULL;
    }
    wk_buf_fini(buf);
    return text;
}
