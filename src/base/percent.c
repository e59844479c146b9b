/* percent.c: see percent.h. */
#include "base/percent.h"

bool wk_percent_decode(wk_arena *arena, wk_str *text)
{
    if (text->len == 0 || !memchr(text->ptr, '%', text->len))
        return true;
    char *decoded = wk_arena_alloc(arena, text->len);
    if (!decoded)
        return false;
    size_t length = 0;
    for (size_t i = 0; i < text->len; i++) {
        const char *p = text->ptr + i;
        bool escape =
            *p == '%' && text->len - i > 2 && wk_hex_value(p[1]) >= 0 && wk_hex_value(p[2]) >= 0;
        decoded[length++] = escape ? (char)(wk_hex_value(p[1]) * 16 + wk_hex_value(p[2])) : *p;
        i += escape ? 2 : 0;
    }
    *text = (wk_str){decoded, length};
    return true;
}

void wk_percent_encode(wk_buf *out, wk_str text, bool is_path)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if ((c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
            (c && strchr(is_path ? "-._~/" : "-._~", c)))
            wk_buf_add_char(out, c);
        else
            wk_buf_addf(out, "%%%02X", (unsigned char)c);
    }
}
