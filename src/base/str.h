/* str.h: borrowed slices of text, and strict readers of the values written in them. */
#pragma once

#include "base/defs.h"

#include <string.h>

/* Not NUL-terminated. */
typedef struct {
    const char *ptr;
    size_t len;
} wk_str;

#define WK_STR(literal) ((wk_str){"" literal, sizeof(literal) - 1})

/* The two arguments of "%.*s". A message quotes at most 256 bytes of a peer's text. */
#define WK_STR_ARG(s) (int)WK_MIN((s).len, (size_t)256), (s).ptr

static inline wk_str wk_str_of(const char *text)
{
    return (wk_str){text, strlen(text)};
}

static inline bool wk_str_eq(wk_str a, wk_str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool wk_str_starts(wk_str text, wk_str prefix)
{
    return text.len >= prefix.len && wk_str_eq((wk_str){text.ptr, prefix.len}, prefix);
}

static inline bool wk_str_ends(wk_str text, wk_str suffix)
{
    return text.len >= suffix.len &&
           wk_str_eq((wk_str){text.ptr + text.len - suffix.len, suffix.len}, suffix);
}

/* Ignores the case of ASCII letters, whatever the locale. */
bool wk_str_eq_nocase(wk_str a, wk_str b);

/* Drops spaces, tabs and line ends from both sides. */
wk_str wk_str_trim(wk_str text);

/* Returns what precedes the first separator and leaves what follows it in *rest.
 * Without a separator it returns everything and leaves *rest empty. */
wk_str wk_str_cut(wk_str *rest, char separator);

/* The whole text must be a decimal number that fits. */
WK_NODISCARD bool wk_str_to_u64(wk_str text, uint64_t *out);
WK_NODISCARD bool wk_str_to_i64(wk_str text, int64_t *out);

/* -1 unless c is a hexadecimal digit. */
static inline int wk_hex_value(char c)
{
    int letter = (c | 0x20) - 'a';
    if ((unsigned char)(c - '0') < 10)
        return c - '0';
    return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

/* true, on, 1 or false, off, 0, in any case. */
WK_NODISCARD bool wk_str_to_bool(wk_str text, bool *out);

/* The length of the well-formed UTF-8 character that text starts with, or 0. */
size_t wk_utf8_length(wk_str text);
bool wk_utf8_valid(wk_str text);

uint64_t wk_str_hash(wk_str text);

/* A formatted string on the heap, or NULL without memory. */
WK_NODISCARD char *wk_strf(const char *format, ...) WK_PRINTF(1, 2);
