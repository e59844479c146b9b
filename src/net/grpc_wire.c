/* grpc_wire.c: see grpc_wire.h. */
#include "net/grpc_wire.h"

#include "base/clock.h"

bool wk_grpc_is_content_type(wk_str value)
{
    wk_str type = WK_STR("application/grpc");
    return wk_str_starts(value, type) &&
           (value.len == type.len || value.ptr[type.len] == '+' || value.ptr[type.len] == ';');
}

static const struct {
    char letter;
    uint64_t ns;
} timeout_units[] = {
    {'m', WK_MS},     {'u', WK_US},          {'n', 1},
    {'S', WK_SECOND}, {'M', 60 * WK_SECOND}, {'H', 3600 * WK_SECOND},
};

bool wk_grpc_timeout_parse(wk_str value, uint64_t *out_ns)
{
    /* The protocol allows eight digits, but gRPC's own library also takes more. */
    uint64_t count;
    if (value.len < 2 || !wk_str_to_u64((wk_str){value.ptr, value.len - 1}, &count))
        return false;
    for (size_t i = 0; i < WK_COUNT_OF(timeout_units); i++) {
        if (timeout_units[i].letter == value.ptr[value.len - 1]) {
            *out_ns = wk_time_after(0, count, timeout_units[i].ns);
            return true;
        }
    }
    return false;
}

static char *put_escaped(char *out, wk_str bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = (uint8_t)bytes.ptr[i];
        *out++ = '%';
        *out++ = "0123456789ABCDEF"[byte >> 4];
        *out++ = "0123456789ABCDEF"[byte & 15];
    }
    return out;
}

size_t wk_grpc_status_encode(wk_str text, char *out)
{
    const wk_str ellipsis = WK_STR("...");
    const size_t longest_character = sizeof "%F0%9F%90%9A" - 1;
    const char *limit = out + WK_GRPC_MAX_STATUS_SIZE - longest_character - ellipsis.len;
    char *end = out;
    size_t at = 0;
    while (at < text.len && end <= limit) {
        char c = text.ptr[at];
        wk_str character = {text.ptr + at, wk_utf8_length((wk_str){text.ptr + at, text.len - at})};
        /* HTTP/2 forbids a space at either end of a value. */
        bool inner_space = c == ' ' && at > 0 && at + 1 < text.len;
        if ((c > ' ' && c <= '~' && c != '%') || inner_space)
            *end++ = c;
        else
            end = put_escaped(end, character.len ? character : WK_STR("\xEF\xBF\xBD"));
        at += WK_MAX(character.len, (size_t)1);
    }
    if (at < text.len)
        end = mempcpy(end, ellipsis.ptr, ellipsis.len);
    return (size_t)(end - out);
}

static int hex_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

void wk_grpc_status_decode(wk_str value, wk_buf *out)
{
    for (size_t at = 0; at < value.len; at++) {
        const char *c = value.ptr + at;
        if (*c == '%' && value.len - at > 2 && hex_value(c[1]) >= 0 && hex_value(c[2]) >= 0) {
            wk_buf_add_char(out, (char)(hex_value(c[1]) * 16 + hex_value(c[2])));
            at += 2;
        } else {
            wk_buf_add_char(out, *c);
        }
    }
}

wk_str wk_grpc_coding_name(wk_coding coding)
{
    return coding == WK_CODING_GZIP ? WK_STR("gzip") : WK_STR("deflate");
}

bool wk_grpc_coding_parse(wk_str name, wk_coding *out)
{
    *out = wk_str_eq(name, WK_STR("gzip")) ? WK_CODING_GZIP : WK_CODING_ZLIB;
    return wk_str_eq(name, wk_grpc_coding_name(*out));
}

bool wk_grpc_coding_choose(wk_str accepted, wk_coding *out)
{
    while (accepted.len) {
        if (wk_grpc_coding_parse(wk_str_trim(wk_str_cut(&accepted, ',')), out))
            return true;
    }
    return false;
}
