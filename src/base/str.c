/* str.c: see str.h. */
#include "base/str.h"

#include <stdarg.h>
#include <stdio.h>

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool wk_str_eq_nocase(wk_str a, wk_str b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (lower(a.ptr[i]) != lower(b.ptr[i]))
            return false;
    return true;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

wk_str wk_str_trim(wk_str text)
{
    while (text.len && is_space(text.ptr[0]))
        text = (wk_str){text.ptr + 1, text.len - 1};
    while (text.len && is_space(text.ptr[text.len - 1]))
        text.len--;
    return text;
}

wk_str wk_str_cut(wk_str *rest, char separator)
{
    wk_str head = *rest;
    const char *found = head.len ? memchr(head.ptr, separator, head.len) : NULL;
    if (!found) {
        rest->len = 0;
        return head;
    }
    head.len = (size_t)(found - head.ptr);
    *rest = (wk_str){found + 1, rest->len - head.len - 1};
    return head;
}

bool wk_str_to_u64(wk_str text, uint64_t *out)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned digit = (unsigned)(text.ptr[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digit, &value))
            return false;
    }
    *out = value;
    return text.len > 0;
}

bool wk_str_to_i64(wk_str text, int64_t *out)
{
    bool negative = wk_str_starts(text, WK_STR("-"));
    if (negative)
        text = (wk_str){text.ptr + 1, text.len - 1};
    uint64_t magnitude;
    if (!wk_str_to_u64(text, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool wk_str_to_bool(wk_str text, bool *out)
{
    static const char *const words[] = {"false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < WK_COUNT_OF(words); i++) {
        if (wk_str_eq_nocase(text, wk_str_of(words[i]))) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

size_t wk_utf8_length(wk_str text)
{
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    if (text.len == 0)
        return 0;
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || text.len < length)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool wk_utf8_valid(wk_str text)
{
    while (text.len) {
        size_t length = wk_utf8_length(text);
        if (!length)
            return false;
        text = (wk_str){text.ptr + length, text.len - length};
    }
    return true;
}

/* FNV-1a. */
uint64_t wk_str_hash(wk_str text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < text.len; i++)
        hash = (hash ^ (unsigned char)text.ptr[i]) * 0x100000001b3U;
    return hash;
}

char *wk_strf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : malloc((size_t)length + 1);
    if (text) {
        va_start(args, format);
        vsnprintf(text, (size_t)length + 1, format, args);
        va_end(args);
    }
    return text;
}
