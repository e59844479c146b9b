/* json_scan.c: see json_scan.h. Strings are bytes: what is not escaped is taken as it comes. */
#include "frontend/json_scan.h"

#include "net/limits.h"

#include <stdarg.h>

#define MAX_QUOTED 64 /* bytes of a wrong value that a message shows */

wk_json wk_json_start(wk_str text, wk_arena *arena)
{
    wk_str mark = WK_STR("\xef\xbb\xbf");
    return (wk_json){.start = text.ptr,
                     .at = text.ptr + (wk_str_starts(text, mark) ? mark.len : 0),
                     .end = text.ptr + text.len,
                     .arena = arena};
}

wk_error *wk_json_finish(wk_json *json)
{
    wk_json_peek(json);
    if (json->at != json->end)
        wk_json_fail_syntax(json, "the end of the JSON");
    return json->error;
}

/* ---- Failing ---- */

bool wk_json_fail(wk_json *json, wk_error *err)
{
    if (json->error)
        wk_error_free(err);
    else
        json->error = err;
    json->at = json->end;
    return false;
}

/* What shells and editors make of JSON shows in its first bytes. Takes err. */
static wk_error *add_cure(wk_error *err, wk_str text)
{
    static const char utf16[] = "the text is UTF-16, so save it as UTF-8";
    static const char shell[] = "if a Windows shell took the quotes away, use curl -d @FILE";
    static const struct {
        const char *opening;
        const char *cure;
    } cures[] = {
        {"\xff\xfe", utf16},
        {"\xfe\xff", utf16},
        {"\x1f\x8b", "a gzip body needs the header Content-Encoding: gzip"},
        {"'{", shell},
        {"{inputs", shell},
        {"{id", shell},
        {"{'", "in Python, send json.dumps(request), not str(request)"},
        {"{\xe2\x80\x9c", "that is a curly quote, so use a straight one"},
    };
    if (text.len > 1 && text.ptr[0] == '{' && !text.ptr[1])
        return wk_error_append(err, "; %s", utf16);
    for (size_t i = 0; i < WK_COUNT_OF(cures); i++)
        if (wk_str_starts(text, wk_str_of(cures[i].opening)))
            return wk_error_append(err, "; %s", cures[i].cure);
    return err;
}

bool wk_json_fail_syntax(wk_json *json, const char *expected)
{
    if (json->error)
        return false;
    wk_error *err =
        wk_errorf(WK_INVALID_ARG,
                  "failed to parse the request JSON buffer: expected %s at offset %td, found ",
                  expected, json->at - json->start);
    if (json->at == json->end)
        err = wk_error_append(err, "the end of the text");
    else if (*json->at >= ' ' && *json->at <= '~')
        err = wk_error_append(err, "'%c'", *json->at);
    else
        err = wk_error_append(err, "the byte 0x%02x", (unsigned char)*json->at);
    wk_str text = {json->start, (size_t)(json->end - json->start)};
    return wk_json_fail(json, add_cure(err, text));
}

bool wk_json_fail_value(wk_json *json, const char *expected, const char *context, ...)
{
    char first = wk_json_peek(json);
    const char *start = json->at;
    if (!wk_json_skip(json))
        return false;

    va_list args;
    va_start(args, context);
    wk_error *err = wk_verrorf(WK_INVALID_ARG, context, args);
    va_end(args);
    err = wk_error_append(err, ": expected %s, found ", expected);
    ptrdiff_t length = json->at - start;
    if (first == '[' || first == '{')
        err = wk_error_append(err, "%s", first == '[' ? "an array" : "an object");
    else
        err = wk_error_append(err, "%s%.*s%s", first == '"' ? "the string " : "",
                              (int)WK_MIN(length, MAX_QUOTED), start,
                              length > MAX_QUOTED ? "..." : "");
    return wk_json_fail(json, err);
}

/* ---- Strings ---- */

/* The first quote, backslash or control character from p on, or end. */
static inline const char *plain_end(const char *p, const char *end)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (uint64_t word; end - p >= 8; p += 8) {
        memcpy(&word, p, sizeof word);
        /* A subtraction borrows into the top bit of a byte that is too small. Later bytes may be
         * marked wrongly, but never the first. */
        uint64_t borrows =
            (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        uint64_t marks = borrows & ~word & ones * 0x80;
        if (marks)
            return p + __builtin_ctzll(marks) / 8;
    }
    while (p < end && *p != '"' && *p != '\\' && (unsigned char)*p >= ' ')
        p++;
    return p;
}

static bool take_text(wk_json *json, wk_str text)
{
    bool found = wk_str_starts((wk_str){json->at, (size_t)(json->end - json->at)}, text);
    json->at += found ? text.len : 0;
    return found;
}

static bool take_hex4(wk_json *json, uint32_t *out)
{
    *out = 0;
    for (int i = 0; i < 4; i++, json->at++) {
        int digit = json->at < json->end ? wk_hex_value(*json->at) : -1;
        if (digit < 0)
            return wk_json_fail_syntax(json, "a hexadecimal digit");
        *out = *out * 16 + (uint32_t)digit;
    }
    return true;
}

/* Takes what follows "\u", which for a surrogate includes its partner. */
static bool take_code_point(wk_json *json, uint32_t *out)
{
    const char *start = json->at;
    if (!take_hex4(json, out))
        return false;
    if (*out < 0xd800 || *out > 0xdfff)
        return true;
    uint32_t low = 0;
    if (*out < 0xdc00 && take_text(json, WK_STR("\\u")) && !take_hex4(json, &low))
        return false;
    if (low < 0xdc00 || low > 0xdfff) {
        json->at = start - strlen("\\u");
        return wk_json_fail_syntax(json, "a whole surrogate pair");
    }
    *out = 0x10000 + ((*out - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

static size_t encode_utf8(uint32_t code_point, char *out)
{
    static const uint32_t lead_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1U + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(lead_bits[length] | code_point);
    return length;
}

/* Takes what follows a backslash. Returns the number of bytes, 1 to 4, or 0 on failure. */
static size_t take_escape(wk_json *json, char *out)
{
    static const char meanings[] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                    ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    uint32_t code_point;
    if (take_text(json, WK_STR("u")))
        return take_code_point(json, &code_point) ? encode_utf8(code_point, out) : 0;
    unsigned char letter = json->at < json->end ? (unsigned char)*json->at : 0;
    if (letter >= sizeof meanings || !meanings[letter])
        return wk_json_fail_syntax(json, "an escape, such as \\n or \\u00e9,");
    json->at++;
    *out = meanings[letter];
    return 1;
}

bool wk_json_string_into(wk_json *json, char *out, size_t *length)
{
    *length = 0;
    if (!wk_json_take(json, '"'))
        return false;
    for (;;) {
        size_t plain = (size_t)(plain_end(json->at, json->end) - json->at);
        if (out)
            memcpy(out + *length, json->at, plain);
        *length += plain;
        json->at += plain;
        if (take_text(json, WK_STR("\"")))
            return true;
        if (!take_text(json, WK_STR("\\")))
            return wk_json_fail_syntax(json, "the rest of a string");
        char unused[4];
        size_t escaped = take_escape(json, out ? out + *length : unused);
        if (!escaped)
            return false;
        *length += escaped;
    }
}

static bool unescape_to_arena(wk_json *json, wk_str *out)
{
    const char *start = json->at;
    if (!wk_json_string_into(json, NULL, &out->len))
        return false;
    char *copy = wk_arena_alloc(json->arena, out->len);
    if (!copy)
        return wk_json_fail(json, wk_error_no_memory());
    out->ptr = copy;
    json->at = start;
    return wk_json_string_into(json, copy, &out->len);
}

static inline bool take_string(wk_json *json, wk_str *out)
{
    if (wk_json_peek(json) != '"')
        return false;
    const char *first = json->at + 1;
    const char *stop = plain_end(first, json->end);
    if (stop == json->end || *stop != '"')
        return unescape_to_arena(json, out);
    *out = (wk_str){first, (size_t)(stop - first)};
    json->at = stop + 1;
    return true;
}

bool wk_json_string(wk_json *json, wk_str *out)
{
    return take_string(json, out);
}

static bool take_colon(wk_json *json, bool named)
{
    if (!named)
        return wk_json_fail_syntax(json, "a name in double quotes");
    return wk_json_take(json, ':') || wk_json_fail_syntax(json, "':'");
}

bool wk_json_key(wk_json *json, wk_str *out)
{
    return take_colon(json, take_string(json, out));
}

/* ---- Other values ---- */

bool wk_json_bool(wk_json *json, bool *out)
{
    *out = wk_json_peek(json) == 't';
    return *out ? take_text(json, WK_STR("true")) : take_text(json, WK_STR("false"));
}

bool wk_json_number(wk_json *json, wk_number *out)
{
    if (!wk_json_peek(json) || !wk_number_scan(json->at, json->end, out))
        return false;
    json->at += out->text.len;
    return true;
}

WK_COLD static bool take_any_unsigned(wk_json *json, uint64_t max, uint64_t *out)
{
    wk_number number;
    if (!wk_json_peek(json) || !wk_number_scan_integer(json->at, json->end, &number) ||
        !wk_number_to_unsigned(&number, max, out))
        return false;
    json->at += number.text.len;
    return true;
}

/* Nearly always a few digits, and then a comma or a closer. */
bool wk_json_unsigned(wk_json *json, uint64_t max, uint64_t *out)
{
    char first = wk_json_peek(json);
    if (first < '1' || first > '9')
        return take_any_unsigned(json, max, out);
    uint64_t value = (uint64_t)(first - '0');
    const char *p = json->at + 1;
    for (; p < json->end && wk_is_digit(*p); p++)
        value = value * 10 + (uint64_t)(*p - '0');
    if (p == json->end || *p == '.' || (*p | 0x20) == 'e' || p - json->at > WK_NUMBER_SAFE_DIGITS ||
        value > max)
        return take_any_unsigned(json, max, out);
    json->at = p;
    *out = value;
    return true;
}

static bool skip_scalar(wk_json *json)
{
    size_t length;
    wk_number number;
    bool flag;
    char first = wk_json_peek(json);
    if (first == '"')
        return wk_json_string_into(json, NULL, &length);
    if (wk_json_number(json, &number) || wk_json_bool(json, &flag) ||
        take_text(json, WK_STR("null")))
        return true;
    return wk_json_fail_syntax(json, first == '-' || wk_is_digit(first) ? "a well-formed number"
                                                                        : "a value");
}

bool wk_json_skip(wk_json *json)
{
    char closers[WK_MOST_NESTING];
    size_t depth = 0;
    do {
        char first = wk_json_peek(json);
        bool opens = first == '[' || first == '{';
        if (opens && depth == wk_limits.nesting)
            return wk_json_fail(json, wk_errorf(WK_INVALID_ARG,
                                                "JSON nesting depth exceeds maximum allowed limit "
                                                "(%zu) at offset %td",
                                                wk_limits.nesting, json->at - json->start));
        if (opens) {
            closers[depth++] = first == '[' ? ']' : '}';
            json->at++;
        } else {
            skip_scalar(json);
        }
        for (size_t index = !opens; depth && !wk_json_next(json, index, closers[depth - 1]);
             index = 1)
            depth--;
        size_t length;
        if (depth && closers[depth - 1] == '}')
            take_colon(json, wk_json_string_into(json, NULL, &length));
    } while (depth && !json->error);
    return !json->error;
}

/* The end of the array that opens at p, going by its brackets alone. NULL if it holds a string or
 * an object, or has no end. */
static const char *plain_array_end(const char *p, const char *end)
{
    size_t depth = 0;
    do {
        const char *closer = memchr(p, ']', (size_t)(end - p));
        if (!closer || memchr(p, '"', (size_t)(closer - p)) || memchr(p, '}', (size_t)(closer - p)))
            return NULL;
        for (; (p = memchr(p, '[', (size_t)(closer - p))) != NULL; p++)
            depth++;
        p = closer + 1;
    } while (--depth);
    return p;
}

bool wk_json_postpone(wk_json *json)
{
    const char *end = wk_json_peek(json) == '[' ? plain_array_end(json->at, json->end) : NULL;
    if (!end)
        return wk_json_skip(json);
    json->at = end;
    return true;
}
