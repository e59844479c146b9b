/* header_text.c: reads the header NV-InferRequest, which is protobuf's text format; see header.h.
 * It runs for every request, so it scans by itself, and leaves only strings with escapes to the
 * config's lexer. The NUL after the text ends every scan. It nests only as deep as the table. */
#include "frontend/v1/header.h"

#include "config/text_lexer.h"

#define QUOTED_SIZE 32 /* of the text at a mistake */

typedef struct {
    wk_str text;
    const char *at;
    wk_arena *arena;
} scanner;

static WK_COLD wk_error *expected(const scanner *s, const char *what)
{
    size_t offset = (size_t)(s->at - s->text.ptr);
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "failed to parse NV-InferRequest at column %zu: expected %s, found ",
                              offset + 1, what);
    return offset == s->text.len ? wk_error_append(err, "the end")
                                 : wk_error_append(err, "'%.*s'", QUOTED_SIZE, s->at);
}

/* Passes over spaces, and returns the character after them. A comment runs to the end. */
static char peek(scanner *s)
{
    while (*s->at == ' ' || *s->at == '\t')
        s->at++;
    if (*s->at == '#')
        s->at = s->text.ptr + s->text.len;
    return *s->at;
}

static bool skip(scanner *s, char symbol)
{
    bool found = peek(s) == symbol;
    s->at += found;
    return found;
}

static bool is_word_character(char c)
{
    return (unsigned)((c | 0x20) - 'a') < 26 || (unsigned)(c - '0') < 10 || c == '_';
}

/* Decimal, octal or hexadecimal. `range` describes 0 to max. */
static wk_error *read_magnitude(scanner *s, uint64_t max, const char *range, uint64_t *out)
{
    unsigned base = peek(s) != '0' ? 10 : (s->at[1] | 0x20) == 'x' ? 16 : 8;
    const char *digits = s->at + (base == 16 ? 2 : 0);
    const char *at = digits;
    for (*out = 0; is_word_character(*at) || *at == '.'; at++) {
        unsigned digit = (unsigned)wk_hex_value(*at);
        if (digit >= base || __builtin_mul_overflow(*out, base, out) ||
            __builtin_add_overflow(*out, digit, out) || *out > max)
            return expected(s, range);
    }
    if (at == digits)
        return expected(s, range);
    s->at = at;
    return NULL;
}

static wk_error *read_dimension(scanner *s, wk_v1_tensor *tensor)
{
    bool is_negative = skip(s, '-');
    uint64_t size;
    WK_TRY(read_magnitude(s, (uint64_t)INT64_MAX + is_negative, "an integer of 64 bits", &size));
    return wk_v1_tensor_add_dimension(tensor, s->arena, (int64_t)(is_negative ? -size : size));
}

static bool at_quote(scanner *s)
{
    return peek(s) == '"' || *s->at == '\'';
}

static wk_error *add_strings(scanner *s, wk_buf *out)
{
    wk_source source = {.path = "NV-InferRequest", .text = s->text};
    while (at_quote(s)) {
        wk_lexer lexer = {.source = &source, .token.offset = (size_t)(s->at - s->text.ptr)};
        wk_error *err = wk_lexer_next(&lexer);
        if (!err)
            err = wk_lexer_add_string(&lexer, out);
        if (err) {
            wk_error_free(err);
            return expected(s, "a string of UTF-8 with valid escapes and a closing quote");
        }
        s->at += lexer.token.text.len;
    }
    return NULL;
}

/* Strings that follow each other are one. */
static wk_error *read_string(scanner *s, wk_str *out)
{
    if (!at_quote(s))
        return expected(s, "a string in quotes");
    const char *start = s->at;
    const char *end = start + 1;
    while (*end && *end != *start && *end != '\\')
        end++;
    if (*end == *start) {
        *out = (wk_str){start + 1, (size_t)(end - start - 1)};
        s->at = end + 1;
        if (!at_quote(s))
            return NULL;
    }
    s->at = start;
    wk_buf text = {0};
    wk_error *err = add_strings(s, &text);
    *out = (wk_str){text.failed ? NULL : wk_arena_text(s->arena, wk_buf_str(&text)), text.len};
    wk_buf_fini(&text);
    return err || out->ptr ? err : wk_error_no_memory();
}

static wk_error *read_fields(scanner *s, const wk_v1_field *fields, void *object, char closing);

static wk_error *read_value(scanner *s, const wk_v1_field *field, void *object)
{
    void *member = (char *)object + field->offset;
    switch (field->kind) {
    case WK_V1_UINT32:
        return read_magnitude(s, UINT32_MAX, "an integer from 0 to 4294967295", member);
    case WK_V1_UINT64:
        return read_magnitude(s, UINT64_MAX, "an integer from 0 to 18446744073709551615", member);
    case WK_V1_STRING:
        return read_string(s, member);
    case WK_V1_DIMS:
        return read_dimension(s, object);
    default:
        break;
    }
    bool is_angled = skip(s, '<');
    if (!is_angled && !skip(s, '{'))
        return expected(s, "'{'");
    WK_TRY(wk_v1_field_enter(field, object, s->arena, &object));
    return read_fields(s, field->fields, object, is_angled ? '>' : '}');
}

static wk_error *read_list(scanner *s, const wk_v1_field *field, void *object)
{
    if (skip(s, ']'))
        return NULL;
    do
        WK_TRY(read_value(s, field, object));
    while (skip(s, ','));
    return skip(s, ']') ? NULL : expected(s, "',' or ']'");
}

static WK_COLD wk_error *unknown_field(const scanner *s, const wk_v1_field *fields, char closing)
{
    wk_buf names = {0};
    for (const wk_v1_field *field = fields; field->number; field++)
        wk_buf_addf(&names, "%s%s", field == fields ? "a field (" : ", ", field->name.ptr);
    wk_buf_add_char(&names, ')');
    if (closing)
        wk_buf_addf(&names, " or '%c'", closing);
    wk_error *err = expected(s, wk_buf_text(&names));
    wk_buf_fini(&names);
    return err;
}

/* Up to and past `closing`; if that is NUL, to the end of the text. */
static wk_error *read_fields(scanner *s, const wk_v1_field *fields, void *object, char closing)
{
    for (uint32_t seen = 0; peek(s) != closing;) {
        wk_str name = {s->at, 0};
        while (is_word_character(name.ptr[name.len]))
            name.len++;
        const wk_v1_field *field = fields;
        while (field->number && !wk_str_eq(field->name, name))
            field++;
        if (!field->number)
            return unknown_field(s, fields, closing);
        bool repeats = field->kind == WK_V1_DIMS || field->kind == WK_V1_TENSORS;
        if (!repeats && seen & 1U << field->number)
            return expected(s, "a field that has not been given yet");
        seen |= 1U << field->number;

        s->at += name.len;
        if (!skip(s, ':') && !field->fields)
            return expected(s, "':'");
        WK_TRY(repeats && skip(s, '[') ? read_list(s, field, object)
                                       : read_value(s, field, object));
        if (!skip(s, ','))
            skip(s, ';');
    }
    s->at += closing != '\0';
    return NULL;
}

wk_error *wk_v1_header_from_text(wk_str text, wk_arena *arena, wk_v1_header *header)
{
    scanner s = {.text = text, .at = text.ptr, .arena = arena};
    WK_TRY(read_fields(&s, wk_v1_header_fields, header, '\0'));
    return s.at == text.ptr + text.len ? NULL : expected(&s, "no NUL character");
}
