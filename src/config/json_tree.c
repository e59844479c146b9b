/* json_tree.c: see json_tree.h. */
#include "config/json_tree.h"

#include "config/source.h"

#include <ctype.h>

/* An integer of fewer digits fits jansson's 64-bit signed type. */
#define WIDE_DIGITS 19

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

/* The first character from `at` on that is no space, or NUL. */
static char next_mark(wk_str text, size_t at)
{
    while (at < text.len && is_among(text.ptr[at], " \t\r\n"))
        at++;
    return (char)(at < text.len ? text.ptr[at] : '\0');
}

/* Each of these copies what text starts with, and returns how much of text that was. */

static size_t copy_string(wk_str text, wk_buf *out)
{
    size_t at = 1;
    wk_buf_add_char(out, '"');
    for (; at < text.len && text.ptr[at] != text.ptr[0]; at++) {
        bool is_escaped = text.ptr[at] == '\\' && at + 1 < text.len;
        at += is_escaped;
        char c = text.ptr[at];
        if (c == '"' || (is_escaped && c != '\''))
            wk_buf_add_char(out, '\\');
        if (!is_escaped && (unsigned char)c < ' ')
            wk_buf_addf(out, "\\u%04x", (unsigned)c);
        else
            wk_buf_add_char(out, c);
    }
    if (at == text.len)
        return at;
    wk_buf_add_char(out, '"');
    return at + 1;
}

static size_t copy_part(wk_str text, size_t length, bool in_quotes, wk_buf *out)
{
    wk_buf_add_text(out, in_quotes ? "\"" : "");
    wk_buf_add(out, text.ptr, length);
    wk_buf_add_text(out, in_quotes ? "\"" : "");
    return length;
}

static size_t copy_word_or_number(wk_str text, wk_buf *out)
{
    size_t length = 0;
    size_t digits = 0;
    for (; length < text.len &&
           (isalnum((unsigned char)text.ptr[length]) || is_among(text.ptr[length], "_$+-."));
         length++)
        digits += isdigit((unsigned char)text.ptr[length]) != 0;
    bool is_key = (isalpha((unsigned char)text.ptr[0]) || is_among(text.ptr[0], "_$")) &&
                  next_mark(text, length) == ':';
    /* jansson has no integers above INT64_MAX, but the mapping takes any integer in quotes. */
    bool is_wide = digits >= WIDE_DIGITS && digits + (text.ptr[0] == '-') == length;
    return copy_part(text, WK_MAX(length, (size_t)1), is_key || is_wide, out);
}

/* Whatever is wrong for protobuf's parser too is left for jansson to name. */
static void make_strict(wk_str text, wk_buf *out)
{
    for (char previous = '\0'; text.len;) {
        char c = text.ptr[0];
        size_t length = 1;
        if (c == '"' || c == '\'')
            length = copy_string(text, out);
        else if (c == ',' && !is_among(previous, "[{,") && is_among(next_mark(text, 1), "]}"))
            wk_buf_add_char(out, ' ');
        else
            length = copy_word_or_number(text, out);
        if (!is_among(c, " \t\r\n"))
            previous = c;
        text = (wk_str){text.ptr + length, text.len - length};
    }
}

static bool lacked_memory(const json_error_t *error)
{
    return !error->text[0] || json_error_code(error) == json_error_out_of_memory;
}

wk_error *wk_json_parse(wk_str text, json_t **out)
{
    json_error_t error;
    *out = json_loadb(text.len ? text.ptr : "", text.len, JSON_DECODE_ANY, &error);
    if (!*out && text.len && !lacked_memory(&error)) {
        wk_buf strict = {0};
        make_strict(text, &strict);
        bool failed = strict.failed;
        if (!failed)
            *out = json_loadb(strict.ptr, strict.len, JSON_DECODE_ANY, &error);
        wk_buf_fini(&strict);
        if (failed)
            return wk_error_no_memory();
    }
    if (*out)
        return NULL;
    if (lacked_memory(&error))
        return wk_error_no_memory();
    wk_buf message = {0};
    wk_buf_addf(&message, "invalid JSON at line %d, column %d: ", error.line, error.column);
    wk_add_harmless(wk_str_of(error.text), &message);
    return wk_error_from_buf(WK_INVALID_ARG, &message);
}
