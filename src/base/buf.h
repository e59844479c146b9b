/* buf.h: bytes that grow. A zeroed wk_buf is empty and ready.
 * Running out of memory is sticky: write freely, and look at `failed` once at the end. */
#pragma once

#include "base/str.h"

#include <stdarg.h>

typedef struct {
    char *ptr;
    size_t len;
    size_t capacity;
    bool failed;
} wk_buf;

/* Frees the bytes and leaves the buffer empty and ready. */
void wk_buf_fini(wk_buf *buf);

/* The slow half of wk_buf_reserve. */
char *wk_buf_grow(wk_buf *buf, size_t extra);

/* Room for `extra` more bytes at the returned end, or NULL. The caller adds to len what it wrote.
 */
static inline char *wk_buf_reserve(wk_buf *buf, size_t extra)
{
    return buf->capacity - buf->len > extra ? buf->ptr + buf->len : wk_buf_grow(buf, extra);
}

static inline void wk_buf_add(wk_buf *buf, const void *bytes, size_t size)
{
    char *end = size ? wk_buf_reserve(buf, size) : NULL;
    if (end) {
        memcpy(end, bytes, size);
        buf->len += size;
    }
}

static inline void wk_buf_add_char(wk_buf *buf, char c)
{
    wk_buf_add(buf, &c, 1);
}

static inline void wk_buf_add_text(wk_buf *buf, const char *text)
{
    wk_buf_add(buf, text, strlen(text));
}

static inline void wk_buf_add_str(wk_buf *buf, wk_str text)
{
    wk_buf_add(buf, text.ptr, text.len);
}

static inline wk_str wk_buf_str(const wk_buf *buf)
{
    return (wk_str){buf->ptr ? buf->ptr : "", buf->len};
}

void wk_buf_addf(wk_buf *buf, const char *format, ...) WK_PRINTF(2, 3);
void wk_buf_vaddf(wk_buf *buf, const char *format, va_list args) WK_PRINTF(2, 0);
void wk_buf_add_u64(wk_buf *buf, uint64_t value);
void wk_buf_add_i64(wk_buf *buf, int64_t value);

/* A JSON string with its quotes. A byte that is not UTF-8 becomes U+FFFD. */
void wk_buf_add_json_string(wk_buf *buf, wk_str text);

/* The contents with a NUL after them, borrowed until the next write; "" if memory ran out. */
const char *wk_buf_text(wk_buf *buf);

/* Hands over the NUL-terminated contents and empties the buffer. NULL if memory ran out. */
WK_NODISCARD char *wk_buf_take(wk_buf *buf);

#define WK_DECIMAL_MAX 20

/* Writes at most WK_DECIMAL_MAX characters and no NUL. Returns their end. */
char *wk_print_u64(char *out, uint64_t value);
char *wk_print_i64(char *out, int64_t value);
