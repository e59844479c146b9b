/* answer.c: see answer.h. */
#include "s3/answer.h"

#include <time.h>

static wk_str after(wk_str text, size_t count)
{
    count = WK_MIN(count, text.len);
    return (wk_str){text.ptr + count, text.len - count};
}

/* Moves *rest past the next tag that opens, or closes, an element of this name. Returns its '<'. */
static const char *pass_tag(wk_str *rest, wk_str name, bool closes, bool *is_empty)
{
    while (rest->len) {
        wk_str_cut(rest, '<');
        if (!rest->len || !memchr(rest->ptr, '>', rest->len))
            break;
        wk_str tag = wk_str_cut(rest, '>');
        wk_str words = after(tag, closes);
        if (wk_str_starts(tag, WK_STR("/")) != closes || !wk_str_starts(words, name) ||
            (words.len > name.len && !strchr(" \t\r\n/", words.ptr[name.len])))
            continue;
        *is_empty = wk_str_ends(tag, WK_STR("/"));
        return tag.ptr - 1;
    }
    return NULL;
}

bool wk_xml_next(wk_str *rest, const char *name, wk_str *content)
{
    *content = WK_STR("");
    bool is_empty;
    if (!pass_tag(rest, wk_str_of(name), false, &is_empty))
        return false;
    if (is_empty)
        return true;
    const char *start = rest->ptr;
    const char *end = pass_tag(rest, wk_str_of(name), true, &is_empty);
    if (end)
        *content = (wk_str){start, (size_t)(end - start)};
    return end != NULL;
}

wk_str wk_xml_find(wk_str xml, const char *name)
{
    wk_str content;
    wk_xml_next(&xml, name, &content);
    return content;
}

static void add_utf8(wk_buf *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    wk_buf_add_char(out, (char)(leads[more] | code >> (6 * more)));
    while (more--)
        wk_buf_add_char(out, (char)(0x80 | (code >> (6 * more) & 0x3f)));
}

static void add_entity(wk_buf *out, wk_str name)
{
    static const char *const named[] = {"&amp", "<lt", ">gt", "\"quot", "'apos"};
    for (size_t i = 0; i < WK_COUNT_OF(named); i++)
        if (wk_str_eq(name, wk_str_of(named[i] + 1)))
            wk_buf_add_char(out, named[i][0]);
    if (!wk_str_starts(name, WK_STR("#")))
        return;
    bool is_hex = wk_str_starts(name, WK_STR("#x"));
    uint32_t code = 0;
    for (size_t i = 1 + is_hex; i < name.len && code <= 0x10ffff; i++)
        code = code * (is_hex ? 16 : 10) + (uint32_t)wk_hex_value(name.ptr[i]);
    add_utf8(out, code <= 0x10ffff ? code : 0xfffd);
}

void wk_xml_text(wk_str xml, const char *name, wk_buf *out)
{
    out->len = 0;
    for (wk_str rest = wk_xml_find(xml, name); rest.len;) {
        wk_buf_add_str(out, wk_str_cut(&rest, '&'));
        add_entity(out, wk_str_cut(&rest, ';'));
    }
}

/* Reads a number, and passes the character after it. -1 if there is none. */
static int take_number(wk_str *rest, size_t digits)
{
    uint64_t number;
    bool is_number = rest->len >= digits && wk_str_to_u64((wk_str){rest->ptr, digits}, &number);
    *rest = after(*rest, digits + 1);
    return is_number ? (int)number : -1;
}

static int64_t with_time_of_day(int year, int month, int day, wk_str rest)
{
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    parts.tm_hour = take_number(&rest, 2);
    parts.tm_min = take_number(&rest, 2);
    parts.tm_sec = take_number(&rest, 2);
    bool is_valid = year >= 1970 && month > 0 && day > 0 && parts.tm_hour >= 0 &&
                    parts.tm_min >= 0 && parts.tm_sec >= 0;
    return is_valid ? timegm(&parts) : 0;
}

int64_t wk_time_of_iso(wk_str text)
{
    int year = take_number(&text, 4);
    int month = take_number(&text, 2);
    int day = take_number(&text, 2);
    return with_time_of_day(year, month, day, text);
}

int64_t wk_time_of_http(wk_str text)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    wk_str_cut(&text, ' ');
    int day = take_number(&text, 2);
    wk_str name = wk_str_cut(&text, ' ');
    size_t month = 12;
    while (month && !wk_str_eq(name, (wk_str){months + 3 * (month - 1), 3}))
        month--;
    int year = take_number(&text, 4);
    return with_time_of_day(year, (int)month, day, text);
}
