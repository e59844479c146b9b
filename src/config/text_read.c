/* text_read.c: parses protobuf's text format by recursive descent over a message's descriptor.
 * Each function starts at the first token of its construct and leaves the lexer just after it.
 * On a thread that collects problems it reads on past a wrong name or value. */
#include "base/problems.h"
#include "config/hint.h"
#include "config/message_text.h"
#include "config/number.h"
#include "config/text_lexer.h"

typedef struct {
    wk_lexer lexer;
    const wk_token *token; /* the lexer's */
    const wk_message_type *root;
    wk_arena *arena;
    wk_buf scratch;
    unsigned depth;
    bool reads_on;
    wk_error *lost_value; /* the first that was passed over; rules would misjudge what is left */
} parser;

/* The block being read: the value of a field, or the whole text. */
typedef struct {
    wk_message *message;
    const wk_field *field; /* NULL for the whole text */
    size_t offset;
    char closer;
} block;

static bool at_symbol(const parser *p, char symbol)
{
    return p->token->kind == WK_TOKEN_SYMBOL && p->token->text.ptr[0] == symbol;
}

static wk_error *advance(parser *p)
{
    return wk_lexer_next(&p->lexer);
}

static wk_error *skip_symbol(parser *p, char symbol, bool *found)
{
    *found = at_symbol(p, symbol);
    return *found ? advance(p) : NULL;
}

/* Takes err, about something that the reader can get past. */
static wk_error *tolerate(const parser *p, wk_error *err)
{
    return p->reads_on ? wk_problem(err) : err;
}

static wk_buf *fresh_scratch(parser *p)
{
    p->scratch.len = 0;
    return &p->scratch;
}

/* `what` ends in a preposition that leads to the field's name. */
static wk_error *expected(const parser *p, const char *what, const wk_field *field,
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

static const char *if_quoted(const parser *p)
{
    return p->token->kind == WK_TOKEN_STRING ? "; leave out the quotes" : "";
}

static wk_error *read_integer(parser *p, const wk_field *field, wk_value *out)
{
    size_t offset = p->token->offset;
    bool negative;
    WK_TRY(skip_symbol(p, '-', &negative));
    if (p->token->kind != WK_TOKEN_INTEGER)
        return expected(p, "an integer for", field, if_quoted(p));
    uint64_t magnitude;
    if (!wk_token_magnitude(p->token, &magnitude) ||
        !wk_number_fit(field, negative, magnitude, out))
        return wk_lexer_error(&p->lexer, offset, "%s%.*s is out of range for '%s', which takes %s",
                              negative ? "-" : "", WK_STR_ARG(p->token->text), field->name,
                              wk_number_range(field));
    return advance(p);
}

static wk_error *read_real(parser *p, const wk_field *field, wk_value *out)
{
    bool negative;
    WK_TRY(skip_symbol(p, '-', &negative));
    wk_str text = p->token->text;
    bool decimal = p->token->kind == WK_TOKEN_INTEGER && (text.ptr[0] != '0' || text.len == 1);
    if (p->token->kind == WK_TOKEN_REAL)
        text.len -= (text.ptr[text.len - 1] | 0x20) == 'f';

    /* The only names that strtod reads are the format's own: inf, infinity and nan. */
    wk_buf_add_str(fresh_scratch(p), text);
    const char *terminated = wk_buf_text(&p->scratch);
    if (p->scratch.failed)
        return wk_error_no_memory();
    if ((p->token->kind == WK_TOKEN_INTEGER && !decimal) ||
        !wk_number_read_real(terminated, &out->real))
        return expected(p, "a decimal number for", field, if_quoted(p));
    if (negative)
        out->real = -out->real;
    return advance(p);
}

static wk_error *read_bool(parser *p, const wk_field *field, wk_value *out)
{
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t"};
    if (p->token->kind == WK_TOKEN_INTEGER && wk_token_magnitude(p->token, &out->natural) &&
        out->natural <= 1)
        return advance(p);
    for (size_t i = 0; i < WK_COUNT_OF(spellings); i++) {
        if (wk_str_eq(p->token->text, wk_str_of(spellings[i]))) {
            out->natural = i % 2;
            return advance(p);
        }
    }
    return expected(p, "true or false for", field, if_quoted(p));
}

static wk_error *unknown_value(parser *p, const wk_field *field, wk_token token,
                               const ProtobufCEnumValue **meant)
{
    *meant = wk_hint_enum(field->descriptor, token.kind == WK_TOKEN_NAME ? token.text : WK_STR(""),
                          fresh_scratch(p));
    return wk_lexer_error(&p->lexer, token.offset, "unknown value '%.*s' for '%s'%s",
                          WK_STR_ARG(token.text), field->name, wk_buf_text(&p->scratch));
}

static wk_error *read_enum(parser *p, const wk_field *field, wk_value *out)
{
    wk_token first = *p->token;
    const ProtobufCEnumValue *value;
    if (first.kind == WK_TOKEN_NAME) {
        value = wk_enum_named(field->descriptor, first.text);
        wk_error *err = value ? NULL : unknown_value(p, field, first, &value);
        if (!value)
            return err;
        WK_TRY(tolerate(p, err));
        out->integer = value->value;
        return advance(p);
    }
    if (first.kind != WK_TOKEN_INTEGER && !at_symbol(p, '-'))
        return expected(p, "the name of a value for", field, if_quoted(p));
    WK_TRY(read_integer(p, field, out));
    if (wk_enum_name(field->descriptor, out->integer))
        return NULL;
    char digits[WK_DECIMAL_MAX];
    first.text = (wk_str){digits, (size_t)(wk_print_i64(digits, out->integer) - digits)};
    return unknown_value(p, field, first, &value);
}

static wk_error *read_string(parser *p, const wk_field *field, wk_value *out)
{
    if (p->token->kind != WK_TOKEN_STRING) {
        bool bare = p->token->kind != WK_TOKEN_SYMBOL;
        return expected(p, "a string for", field, bare ? "; put it in quotes" : "");
    }
    size_t offset = p->token->offset;
    fresh_scratch(p);
    while (p->token->kind == WK_TOKEN_STRING) {
        WK_TRY(wk_lexer_add_string(&p->lexer, &p->scratch));
        WK_TRY(advance(p));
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

static wk_error *read_fields(parser *p, const block *within);

/* offset is where the value is said to stand: at its field's name, or in a list at its brace. */
static wk_error *read_block(parser *p, const wk_field *field, size_t offset, wk_value *out)
{
    if (!at_symbol(p, '{') && !at_symbol(p, '<')) {
        const wk_message_type *type = field->descriptor;
        const wk_field *first = wk_field_after(type, NULL);
        if (first)
            wk_buf_addf(fresh_scratch(p), "; it takes a block, such as %s { %s: ... }", field->name,
                        first->name);
        return expected(p, "'{' after", field, first ? wk_buf_text(&p->scratch) : "");
    }
    if (p->depth == WK_MESSAGE_MAX_DEPTH)
        return wk_lexer_error(&p->lexer, p->token->offset, "blocks nest more than %d deep",
                              WK_MESSAGE_MAX_DEPTH);
    block inner = {.message = wk_message_new(p->arena, field->descriptor),
                   .field = field,
                   .offset = p->token->offset,
                   .closer = at_symbol(p, '{') ? '}' : '>'};
    if (!inner.message)
        return wk_error_no_memory();
    wk_message_set_place(inner.message, NULL, (uint32_t)offset + 1);
    out->message = inner.message;

    WK_TRY(advance(p));
    p->depth++;
    WK_TRY(read_fields(p, &inner));
    p->depth--;
    return advance(p);
}

static wk_error *read_value(parser *p, const wk_field *field, size_t offset, wk_value *out)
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
    case WK_FIELD_MESSAGE:
        return read_block(p, field, offset, out);
    default:
        return wk_errorf(WK_UNSUPPORTED, "field '%s' is of type bytes", field->name);
    }
}

static wk_error *read_into(parser *p, wk_message *message, const wk_field *field, size_t offset)
{
    wk_value value = {0};
    wk_token first = *p->token;
    wk_error *err = read_value(p, field, offset, &value);
    bool is_plain =
        first.kind != WK_TOKEN_END && (first.kind != WK_TOKEN_SYMBOL || *first.text.ptr == '-');
    if (err && p->reads_on && is_plain && wk_field_kind_of(field) != WK_FIELD_MESSAGE) {
        if (!p->lost_value)
            p->lost_value = wk_error_copy(err);
        WK_CHECK(err);
        p->lexer.token = first;
        return wk_lexer_skip_value(&p->lexer);
    }
    WK_TRY(err);
    return wk_field_put(p->arena, message, field, value) ? NULL : wk_error_no_memory();
}

static wk_error *read_list(parser *p, wk_message *message, const wk_field *field)
{
    if (!wk_field_is_list(field))
        return wk_lexer_error(&p->lexer, p->token->offset,
                              "'%s' takes one value, not a list; leave out the brackets",
                              field->name);
    WK_TRY(advance(p));
    for (bool more = !at_symbol(p, ']'); more;) {
        WK_TRY(read_into(p, message, field, p->token->offset));
        size_t comma_offset = p->token->offset;
        WK_TRY(skip_symbol(p, ',', &more));
        if (more && at_symbol(p, ']')) {
            WK_TRY(tolerate(
                p, wk_lexer_error(&p->lexer, comma_offset, "a list cannot end with a comma")));
            break;
        }
    }
    return at_symbol(p, ']') ? advance(p) : expected(p, "',' or ']' in the list", field, "");
}

static wk_error *unknown_field(parser *p, const block *within, const wk_field **meant)
{
    wk_buf *rest = fresh_scratch(p);
    if (within->field)
        wk_buf_addf(rest, " in '%s'", within->field->name);
    *meant = wk_hint_field(p->root, within->message->descriptor, p->token->text, rest);
    return wk_lexer_error(&p->lexer, p->token->offset, "unknown field '%.*s'%s",
                          WK_STR_ARG(p->token->text), wk_buf_text(rest));
}

/* As in protobuf, a scalar that still has its default value counts as not given. */
static wk_error *check_first_use(parser *p, const wk_message *message, const wk_field *field)
{
    const wk_field *rival = wk_field_rival(message, field);
    if (!rival && (wk_field_is_list(field) || !wk_field_is_set(message, field)))
        return NULL;
    size_t earlier = wk_message_place(message, rival ? rival : field) - 1;
    size_t line = wk_source_line_number(p->lexer.source, earlier);
    if (rival)
        return wk_lexer_error(&p->lexer, p->token->offset,
                              "'%s' and '%s' on line %zu exclude each other; keep one", field->name,
                              rival->name, line);
    return wk_lexer_error(&p->lexer, p->token->offset, "'%s' was already given on line %zu",
                          field->name, line);
}

static wk_error *end_field(parser *p)
{
    return at_symbol(p, ',') || at_symbol(p, ';') ? advance(p) : NULL;
}

static wk_error *skip_field(parser *p)
{
    bool colon;
    WK_TRY(advance(p));
    WK_TRY(skip_symbol(p, ':', &colon));
    WK_TRY(wk_lexer_skip_value(&p->lexer));
    return end_field(p);
}

static wk_error *read_field(parser *p, const block *within)
{
    wk_message *message = within->message;
    size_t offset = p->token->offset;
    const wk_field *field = wk_field_named(message->descriptor, p->token->text);
    if (!field)
        WK_TRY(tolerate(p, unknown_field(p, within, &field)));
    wk_error *repeated = field ? check_first_use(p, message, field) : NULL;
    WK_TRY(tolerate(p, repeated));
    if (!field || repeated)
        return skip_field(p);
    if (!wk_field_is_set(message, field))
        wk_message_set_place(message, field, (uint32_t)offset + 1);
    WK_TRY(advance(p));

    bool colon;
    WK_TRY(skip_symbol(p, ':', &colon));
    if (!colon && wk_field_kind_of(field) != WK_FIELD_MESSAGE) {
        wk_error *err = expected(p, "':' after", field, "");
        WK_TRY(p->token->kind == WK_TOKEN_SYMBOL && !at_symbol(p, '[') ? err : tolerate(p, err));
    }
    WK_TRY(at_symbol(p, '[') ? read_list(p, message, field) : read_into(p, message, field, offset));
    return end_field(p);
}

static wk_error *not_a_field(const parser *p, const block *within)
{
    const wk_token *token = p->token;
    if (within->field && token->kind == WK_TOKEN_END)
        return wk_lexer_error(&p->lexer, within->offset, "this block of '%s' has no closing '%c'",
                              within->field->name, within->closer);
    const char *advice = token->kind == WK_TOKEN_STRING ? "; a name has no quotes" : "";
    if (within->field)
        return expected(p, within->closer == '}' ? "a field or '}' in" : "a field or '>' in",
                        within->field, advice);
    if (at_symbol(p, '}') || at_symbol(p, ']'))
        advice = "; nothing is open here";
    else if (at_symbol(p, '{'))
        advice = "; the file must be in protobuf's text format, not JSON";
    return wk_lexer_error(&p->lexer, token->offset, "expected the name of a field, found '%.*s'%s",
                          WK_STR_ARG(token->text), advice);
}

/* Stops at the block's closer. */
static wk_error *read_fields(parser *p, const block *within)
{
    while (within->field ? !at_symbol(p, within->closer) : p->token->kind != WK_TOKEN_END)
        WK_TRY(p->token->kind == WK_TOKEN_NAME ? read_field(p, within) : not_a_field(p, within));
    return wk_message_settle_maps(p->arena, within->message) ? NULL : wk_error_no_memory();
}

wk_error *wk_message_from_text(const wk_message_type *type, const wk_source *source,
                               wk_arena *arena, wk_message **out)
{
    *out = NULL;
    block whole = {.message = wk_message_new(arena, type)};
    if (!whole.message)
        return wk_error_no_memory();

    parser p = {.lexer.source = source, .root = type, .arena = arena};
    p.token = &p.lexer.token;
    /* After a missing brace every field would seem to be in the wrong block. */
    p.reads_on = wk_problems_are_collected() && !wk_lexer_lacks_bracket(source);
    wk_error *err = advance(&p);
    if (!err)
        err = read_fields(&p, &whole);
    if (err)
        wk_error_free(p.lost_value);
    else
        err = p.lost_value;
    if (p.scratch.failed) { /* the error would lack its hint */
        wk_error_free(err);
        err = wk_error_no_memory();
    }
    wk_buf_fini(&p.scratch);
    if (!err)
        *out = whole.message;
    return err;
}
