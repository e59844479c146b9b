/* json_tree.c: see json_tree.h. */
#include "config/json_tree.h"

#include "config/source.h"

/* An integer of fewer digits fits jansson's 64-bit signed type. */
#define WIDE_DIGITS 19

/* The length of the string or number that text starts with, else 1. */
static size_t lexeme_length(wk_str text, bool *wide_integer)
{
    size_t length = 0;
    size_t digits = 0;
    *wide_integer = false;
    if (text.ptr[0] == '"') {
        for (length = 1; length < text.len && text.ptr[length] != '"'; length++)
            length += text.ptr[length] == '\\';
        return WK_MIN(length + 1, text.len);
    }
    for (; length < text.len && text.ptr[length] && strchr("0123456789+-.eE", text.ptr[length]);
         length++)
        digits += text.ptr[length] >= '0' && text.ptr[length] <= '9';
    *wide_integer = digits >= WIDE_DIGITS && digits + (text.ptr[0] == '-') == length;
    return WK_MAX(length, (size_t)1);
}

/* jansson has no integers above INT64_MAX, but the mapping takes any integer in quotes. */
static void quote_wide_integers(wk_str text, wk_buf *out)
{
    while (text.len) {
        bool wide;
        size_t length = lexeme_length(text, &wide);
        wk_buf_add_text(out, wide ? "\"" : "");
        wk_buf_add(out, text.ptr, length);
        wk_buf_add_text(out, wide ? "\"" : "");
        text = (wk_str){text.ptr + length, text.len - length};
    }
}

wk_error *wk_json_parse(wk_str text, json_t **out)
{
    json_error_t error;
    *out = json_loadb(text.len ? text.ptr : "", text.len, JSON_DECODE_ANY, &error);
    if (!*out && json_error_code(&error) == json_error_numeric_overflow) {
        wk_buf quoted = {0};
        quote_wide_integers(text, &quoted);
        bool failed = quoted.failed;
        if (!failed)
            *out = json_loadb(quoted.ptr, quoted.len, JSON_DECODE_ANY, &error);
        wk_buf_fini(&quoted);
        if (failed)
            return wk_error_no_memory();
    }
    if (*out)
        return NULL;
    /* jansson gives no reason for most of the allocations that fail. */
    if (!error.text[0] || json_error_code(&error) == json_error_out_of_memory)
        return wk_error_no_memory();
    wk_buf message = {0};
    wk_buf_addf(&message, "invalid JSON at line %d, column %d: ", error.line, error.column);
    wk_add_harmless(wk_str_of(error.text), &message);
    return wk_error_from_buf(WK_INVALID_ARG, &message);
}
