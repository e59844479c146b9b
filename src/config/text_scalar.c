/* text_scalar.c: numbers, booleans, enums and strings in the text format; see text_parser.h. */
#include "config/hint.h"
#include "config/number.h"
#include "config/text_parser.h"

wk_error *wk_parser_expected(const wk_parser *p, const char *what, const wk_field *field,
                             const char *advice)
{
    if (p->token->kind == WK_TOKEN_END) {
        size_t last = wk_str_trim(p->lexer.source->text).len;
        last += strspn(p->lexer.source->text.ptr, " \t\n");
        return wk_lexer_error(&p->lexer, last, "expected %s '%s', found the end of the file", what,
                              field->name);
    }
    const char *quote = p->token->kind == WK_TOKEN_STRING ? "" : "'";
    return wk_lexer_error(&p->lexer, p->token->offset, "expected %s '%s', found %s%.*s%s%s", what,
                          field->name, quote, WK_STR_ARG(p->token->text), quote, advice);
}

static const char *if_quoted(const wk_parser *p)
{
    return p->token->kind == WK_TOKEN_STRING ? "; leave out the quotes" : "";
}

static wk_error *read_integer(wk_parser *p, const wk_field *field, wk_value *out)
{
    size_t offset = p->token->offset;
    bool negative;
    WK_TRY(wk_parser_skip(p, '-', &negative));
    if (p->token->kind != WK_TOKEN_INTEGER)
        return wk_parser_expected(p, "an integer for", field, if_quoted(p));
    uint64_t magnitude;
    if (!wk_token_magnitude(p->token, &magnitude) ||
        !wk_number_fit(field, negative, magnitude, out))
        return wk_lexer_error(&p->lexer, offset, "%s%.*s is out of range for '%s', which takes %s",
                              negative ? "-" : "", WK_STR_ARG(p->token->text), field->name,
                              wk_number_range(field));
    return wk_parser_advance(p);
}

static wk_error *read_real(wk_parser *p, const wk_field *field, wk_value *out)
{
    bool negative;
    WK_TRY(wk_parser_skip(p, '-', &negative));
    wk_str text = p->token->text;
    bool decimal = p->token->kind == WK_TOKEN_INTEGER && (text.ptr[0] != '0' || text.len == 1);
    if (p->token->kind == WK_TOKEN_REAL)
        text.len -= (text.ptr[text.len - 1] | 0x20) == 'f';

    /* The only names that strtod reads are the format's own: inf, infinity and nan. */
    wk_buf_add_str(wk_parser_scratch(p), text);
    const char *terminated = wk_buf_text(&p->scratch);
    if (p->scratch.failed)
        return wk_error_no_memory();
    if ((p->token->kind == WK_TOKEN_INTEGER && !decimal) ||
        !wk_number_read_real(terminated, &out->real))
        return wk_parser_expected(p, "a decimal number for", field, if_quoted(p));
    if (negative)
        out->real = -out->real;
    return wk_parser_advance(p);
}

static wk_error *read_bool(wk_parser *p, const wk_field *field, wk_value *out)
{
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t"};
    if (p->token->kind == WK_TOKEN_INTEGER && wk_token_magnitude(p->token, &out->natural) &&
        out->natural <= 1)
        return wk_parser_advance(p);
    for (size_t i = 0; i < WK_COUNT_OF(spellings); i++) {
        if (wk_str_eq(p->token->text, wk_str_of(spellings[i]))) {
            out->natural = i % 2;
            return wk_parser_advance(p);
        }
    }
    return wk_parser_expected(p, "true or false for", field, if_quoted(p));
}

static wk_error *unknown_value(wk_parser *p, const wk_field *field, wk_token token,
                               const ProtobufCEnumValue **meant)
{
    *meant = wk_hint_enum(field->descriptor, token.kind == WK_TOKEN_NAME ? token.text : WK_STR(""),
                          wk_parser_scratch(p));
    return wk_lexer_error(&p->lexer, token.offset, "unknown value '%.*s' for '%s'%s",
                          WK_STR_ARG(token.text), field->name, wk_buf_text(&p->scratch));
}

static wk_error *read_enum(wk_parser *p, const wk_field *field, wk_value *out)
{
    wk_token first = *p->token;
    const ProtobufCEnumValue *value;
    if (first.kind == WK_TOKEN_NAME) {
        value = wk_enum_named(field->descriptor, first.text);
        wk_error *err = value ? NULL : unknown_value(p, field, first, &value);
        if (!value)
            return err;
        WK_TRY(wk_parser_tolerate(p, err));
        out->integer = value->value;
        return wk_parser_advance(p);
    }
    if (first.kind != WK_TOKEN_INTEGER && !wk_parser_at(p, '-'))
        return wk_parser_expected(p, "the name of a value for", field, if_quoted(p));
    WK_TRY(read_integer(p, field, out));
    if (wk_enum_name(field->descriptor, out->integer))
        return NULL;
    char digits[WK_DECIMAL_MAX];
    first.text = (wk_str){digits, (size_t)(wk_print_i64(digits, out->integer) - digits)};
    return unknown_value(p, field, first, &value);
}

static wk_error *read_string(wk_parser *p, const wk_field *field, wk_value *out)
{
    if (p->token->kind != WK_TOKEN_STRING) {
        bool bare = p->token->kind != WK_TOKEN_SYMBOL;
        return wk_parser_expected(p, "a string for", field, bare ? "; put it in quotes" : "");
    }
    size_t offset = p->token->offset;
    wk_parser_scratch(p);
    while (p->token->kind == WK_TOKEN_STRING) {
        WK_TRY(wk_lexer_add_string(&p->lexer, &p->scratch));
        WK_TRY(wk_parser_advance(p));
    }
    wk_str text = wk_buf_str(&p->scratch);
    if (p->scratch.failed)
        return wk_error_no_memory();
    if (memchr(text.ptr, '\0', text.len) || !wk_utf8_valid(text))
        return wk_lexer_error(&p->lexer, offset,
                              "the escapes in this string give a NUL, or bytes that are not UTF-8");
    out->text = wk_arena_text(p->arena, text);
    return out->text ? NULL : wk_error_no_memory();
}

wk_error *wk_parser_read_scalar(wk_parser *p, const wk_field *field, wk_value *out)
{
    switch (wk_field_kind_of(field)) {
    case WK_FIELD_SIGNED:
    case WK_FIELD_UNSIGNED:
        return read_integer(p, field, out);
    case WK_FIELD_REAL:
        return read_real(p, field, out);
    case WK_FIELD_BOOL:
        return read_bool(p, field, out);
    case WK_FIELD_ENUM:
        return read_enum(p, field, out);
    case WK_FIELD_STRING:
        return read_string(p, field, out);
    default:
        return wk_errorf(WK_UNSUPPORTED, "field '%s' is of type bytes", field->name);
    }
}
