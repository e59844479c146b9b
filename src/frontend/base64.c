/* base64.c: see base64.h. */
#include "frontend/base64.h"

/* -1 unless c is in the alphabet. */
static int digit_value(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '+')
        return 62;
    return c == '/' ? 63 : -1;
}

static wk_error *unexpected(char c, size_t offset)
{
    if (c <= ' ' || c > '~')
        return wk_errorf(WK_INVALID_ARG, "expected base64, found the byte 0x%02x at offset %zu",
                         (unsigned char)c, offset);
    return wk_errorf(WK_INVALID_ARG, "expected base64, found '%c' at offset %zu%s", c, offset,
                     c == '-' || c == '_' ? "; use the standard alphabet, not the URL-safe one"
                                          : "");
}

wk_error *wk_base64_decode(char *text, size_t length, wk_str *out)
{
    /* Looking a digit up is several times as fast as branching on it. */
    int8_t values[UINT8_MAX + 1];
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = (int8_t)digit_value((char)i);

    size_t size = 0;
    uint32_t bits = 0;
    unsigned bit_count = 0;
    bool padded = false;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        int8_t value = values[(uint8_t)c];
        if (value >= 0 && !padded) {
            bits = bits << 6 | (uint8_t)value;
            bit_count += 6;
            if (bit_count >= 8) {
                bit_count -= 8;
                text[size++] = (char)(bits >> bit_count);
            }
        } else if (c == '=' && bit_count) {
            padded = true;
        } else if (c != '\n' && c != '\r' && c != ' ' && c != '\t') {
            return unexpected(c, i);
        }
    }
    if (bit_count == 6)
        return wk_errorf(WK_INVALID_ARG,
                         "the base64 ends in the middle of a byte: it is cut short");
    *out = (wk_str){text, size};
    return NULL;
}
