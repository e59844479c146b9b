/* text_lexer.c: see text_lexer.h. The NUL after the source's text ends every look ahead. */
#include "config/text_lexer.h"

#define NAME_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

/* What word processors and web pages put in place of ASCII. */
static const struct {
    uint32_t first, last;
    const char *advice;
} look_alikes[] = {
    {0x2018, 0x201f, "a curly quote; use a straight one (\")"},
    {0x00ab, 0x00ab, "an angle quote; use a straight one (\")"},
    {0x2010, 0x2015, "a dash; use a hyphen (-)"},
    {0x2212, 0x2212, "a typographic minus; use a hyphen (-)"},
    {0xff01, 0xff5e, "a full-width character; use its ASCII form"},
};

wk_error *wk_lexer_error(const wk_lexer *lexer, size_t offset, const char *format, ...)
{
    wk_buf cause = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&cause, format, args);
    va_end(args);

    wk_buf message = {0};
    wk_buf_add_text(&message, WK_SYNTAX_ERROR_OPENING);
    wk_source_add_position(lexer->source, offset, &message);
    wk_buf_add_text(&message, ": ");
    wk_add_harmless(wk_buf_str(&cause), &message);
    wk_source_add_excerpt(lexer->source, offset, &message);
    message.failed |= cause.failed;
    wk_buf_fini(&cause);
    return wk_error_from_buf(WK_INTERNAL, &message);
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static uint32_t code_point_at(const wk_lexer *lexer, size_t at, size_t *length)
{
    wk_str text = lexer->source->text;
    return wk_first_code_point((wk_str){text.ptr + at, text.len - at}, length);
}

/* Text pasted from a page brings spaces that cannot be told from plain ones, or seen at all. */
static bool is_space(uint32_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r') || c == 0xa0 || (c >= 0x2000 && c <= 0x200b) ||
           c == 0x202f || c == 0x3000 || c == 0xfeff;
}

static size_t skip_space(wk_lexer *lexer, size_t at)
{
    wk_str text = lexer->source->text;
    for (size_t length; at < text.len; at += length) {
        uint32_t c = code_point_at(lexer, at, &length);
        if (c == '#') {
            wk_str rest = {text.ptr + at, text.len - at};
            length = wk_str_cut(&rest, '\n').len;
        } else if (!is_space(c) && text.ptr[at] != '\xa0') { /* no-break in Windows-1252 */
            break;
        } else if (c > 0x7f && !lexer->odd_space) {
            lexer->odd_space = at + 1;
        }
    }
    return at;
}

static const char *advice_on(uint32_t c)
{
    for (size_t i = 0; i < WK_COUNT_OF(look_alikes); i++) {
        if (c >= look_alikes[i].first && c <= look_alikes[i].last)
            return look_alikes[i].advice;
    }
    return NULL;
}

static wk_error *stray_character(const wk_lexer *lexer, size_t at)
{
    size_t length;
    uint32_t c = code_point_at(lexer, at, &length);
    uint8_t byte = (uint8_t)lexer->source->text.ptr[at];
    if (c == WK_NOT_UTF8 && byte >= 0x91 && byte <= 0x94) /* as Windows-1252 has them */
        return wk_lexer_error(lexer, at, "found %s", advice_on(0x201c));
    if (c == WK_NOT_UTF8)
        return wk_lexer_error(lexer, at, "byte 0x%02X is not UTF-8; save the file as UTF-8", byte);
    if (advice_on(c))
        return wk_lexer_error(lexer, at, "found %s", advice_on(c));
    if (c == 0)
        return wk_lexer_error(lexer, at, "found a NUL byte; save the file as plain UTF-8 text");
    return wk_lexer_error(lexer, at, "unexpected character U+%04X", c);
}

static wk_error *scan_string(wk_lexer *lexer)
{
    wk_token *token = &lexer->token;
    const char *text = lexer->source->text.ptr;
    size_t end = lexer->source->text.len;
    size_t curly_at = 0;
    size_t at = token->offset + 1;
    for (size_t length; at < end && text[at] != '\n'; at += length) {
        if (text[at] == text[token->offset]) {
            token->kind = WK_TOKEN_STRING;
            token->text.len = at + 1 - token->offset;
            return NULL;
        }
        uint32_t c = code_point_at(lexer, at, &length);
        if (c == WK_NOT_UTF8 || c == 0)
            return stray_character(lexer, at);
        if (c == '\\' && is_one_of(text[at + 1], "\\'\""))
            length++;
        if (c == 0x2019 || c == 0x201d)
            curly_at = at;
    }
    if (curly_at)
        return stray_character(lexer, curly_at);
    return wk_lexer_error(lexer, token->offset, "this string has no closing quote on its line");
}

static size_t real_length(const char *text)
{
    size_t length = strspn(text, DIGITS);
    if (text[length] == '.')
        length += 1 + strspn(text + length + 1, DIGITS);
    if (is_one_of(text[length], "eE")) {
        size_t marks = 1 + is_one_of(text[length + 1], "+-");
        size_t digits = strspn(text + length + marks, DIGITS);
        length += digits ? marks + digits : 0;
    }
    return length + is_one_of(text[length], "fF");
}

static wk_error *scan_number(wk_lexer *lexer)
{
    wk_token *token = &lexer->token;
    const char *text = token->text.ptr;
    bool zero = text[0] == '0';
    size_t hex_digits =
        zero && is_one_of(text[1], "xX") ? strspn(text + 2, DIGITS "abcdefABCDEF") : 0;
    bool octal = zero && is_one_of(text[1], DIGITS);

    size_t length = hex_digits ? 2 + hex_digits
                    : octal    ? strspn(text, "01234567")
                               : real_length(text);
    bool whole = hex_digits || octal || length == strspn(text, DIGITS);
    token->kind = whole ? WK_TOKEN_INTEGER : WK_TOKEN_REAL;
    token->text.len = length + strspn(text + length, NAME_START DIGITS ".");
    if (token->text.len == length)
        return NULL;
    return wk_lexer_error(lexer, token->offset, "'%.*s' is not a number%s", WK_STR_ARG(token->text),
                          octal ? "; a leading 0 makes it octal" : "");
}

wk_error *wk_lexer_next(wk_lexer *lexer)
{
    wk_token *token = &lexer->token;
    size_t at = skip_space(lexer, token->offset + token->text.len);
    const char *text = lexer->source->text.ptr + at;
    *token = (wk_token){.kind = WK_TOKEN_END, .text.ptr = text, .offset = at};

    if (at == lexer->source->text.len)
        return NULL;
    if (is_one_of(text[0], "\"'"))
        return scan_string(lexer);
    if (is_one_of(text[text[0] == '.'], DIGITS))
        return scan_number(lexer);
    if (is_one_of(text[0], NAME_START)) {
        token->kind = WK_TOKEN_NAME;
        token->text.len = strspn(text, NAME_START DIGITS);
        return NULL;
    }
    if (text[0] == '/' && is_one_of(text[1], "/*"))
        return wk_lexer_error(lexer, at, "a comment starts with '#', not '%.2s'", text);
    if ((uint8_t)text[0] < ' ' || (uint8_t)text[0] > '~')
        return stray_character(lexer, at);
    token->kind = WK_TOKEN_SYMBOL;
    token->text.len = 1;
    return NULL;
}

static int depth_change(const wk_token *token)
{
    if (token->kind != WK_TOKEN_SYMBOL)
        return 0;
    return is_one_of(token->text.ptr[0], "{[<") - is_one_of(token->text.ptr[0], "}]>");
}

wk_error *wk_lexer_skip_value(wk_lexer *lexer)
{
    const wk_token *token = &lexer->token;
    ptrdiff_t depth = 0;
    for (bool more = true; more && token->kind != WK_TOKEN_END;) {
        depth += depth_change(token);
        if (depth < 0)
            break;
        wk_token passed = *token;
        WK_TRY(wk_lexer_next(lexer));
        more = depth > 0 || wk_str_eq(passed.text, WK_STR("-")) ||
               (passed.kind == WK_TOKEN_STRING && token->kind == WK_TOKEN_STRING);
    }
    return NULL;
}

bool wk_lexer_lacks_bracket(const wk_source *source)
{
    wk_lexer lexer = {.source = source};
    ptrdiff_t depth = 0;
    wk_error *err;
    while (!(err = wk_lexer_next(&lexer)) && lexer.token.kind != WK_TOKEN_END)
        depth += depth_change(&lexer.token);
    bool lacks = !err && depth != 0;
    wk_error_free(err);
    return lacks;
}

/* 16 for what is no digit. */
static unsigned digit_value(char c)
{
    if (is_one_of(c, DIGITS))
        return (unsigned)(c - '0');
    return is_one_of(c, "abcdefABCDEF") ? (unsigned)((c | 0x20) - 'a' + 10) : 16;
}

bool wk_token_magnitude(const wk_token *token, uint64_t *out)
{
    wk_str text = token->text;
    bool hex = text.len > 1 && is_one_of(text.ptr[1], "xX");
    unsigned base = hex ? 16 : text.ptr[0] == '0' ? 8 : 10;
    *out = 0;
    for (size_t i = hex ? 2 : 0; i < text.len; i++) {
        if (__builtin_mul_overflow(*out, base, out) ||
            __builtin_add_overflow(*out, digit_value(text.ptr[i]), out))
            return false;
    }
    return true;
}

/* Reads at most `most` digits and returns how many there were. */
static size_t read_digits(const char *text, unsigned base, size_t most, uint32_t *out)
{
    size_t count = 0;
    for (*out = 0; count < most && digit_value(text[count]) < base; count++)
        *out = *out * base + digit_value(text[count]);
    return count;
}

static size_t add_unicode_escape(const char *escape, wk_buf *out)
{
    size_t digits = escape[1] == 'u' ? 4 : 8;
    uint32_t c;
    if (read_digits(escape + 2, 16, digits, &c) != digits || c > 0x10ffff)
        return 0;
    const char *next = escape + 2 + digits;
    uint32_t low;
    if (next[0] == '\\' && next[1] == 'u' && read_digits(next + 2, 16, 4, &low) == 4 &&
        wk_join_surrogates(c, low)) {
        c = wk_join_surrogates(c, low);
        next += 6;
    }
    wk_add_utf8(c, out);
    return (size_t)(next - escape);
}

/* escape points at a backslash. Returns its length, or 0 if it is not an escape. */
static size_t add_escape(const char *escape, wk_buf *out)
{
    static const char letters[] = "abfnrtv\\?'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v\\?'\"";
    if (is_one_of(escape[1], letters)) {
        wk_buf_add_char(out, meanings[strchr(letters, escape[1]) - letters]);
        return 2;
    }
    if (is_one_of(escape[1], "uU"))
        return add_unicode_escape(escape, out);

    size_t lead = is_one_of(escape[1], "xX") ? 2 : 1;
    uint32_t byte;
    size_t digits = read_digits(escape + lead, lead == 2 ? 16 : 8, lead == 2 ? 2 : 3, &byte);
    if (!digits || byte > UINT8_MAX)
        return 0;
    wk_buf_add_char(out, (char)byte);
    return lead + digits;
}

wk_error *wk_lexer_add_string(const wk_lexer *lexer, wk_buf *out)
{
    const wk_token *token = &lexer->token;
    for (size_t at = 1, length; at < token->text.len - 1; at += length) {
        length = 1;
        if (token->text.ptr[at] != '\\')
            wk_buf_add_char(out, token->text.ptr[at]);
        else
            length = add_escape(token->text.ptr + at, out);
        if (!length)
            return wk_lexer_error(lexer, token->offset + at,
                                  "invalid escape in a string; write a backslash as \\\\");
    }
    return NULL;
}
