/* text_read.c: parses protobuf's text format by recursive descent over a message's descriptor.
 * On a thread that collects problems it reads on past a wrong name or value. */
#include "config/hint.h"
#include "config/message_text.h"
#include "config/text_parser.h"

/* The block being read: the value of a field, or the whole text. */
typedef struct {
    wk_message *message;
    const wk_field *field; /* NULL for the whole text */
    size_t offset;
    char closer;
} block;

static wk_error *read_fields(wk_parser *p, const block *within);

/* offset is where the value is said to stand: at its field's name, or in a list at its brace. */
static wk_error *read_block(wk_parser *p, const wk_field *field, size_t offset, wk_value *out)
{
    if (!wk_parser_at(p, '{') && !wk_parser_at(p, '<')) {
        const wk_message_type *type = field->descriptor;
        const wk_field *first = wk_field_after(type, NULL);
        if (first)
            wk_buf_addf(wk_parser_scratch(p), "; it takes a block, such as %s { %s: ... }",
                        field->name, first->name);
        return wk_parser_expected(p, "'{' after", field, first ? wk_buf_text(&p->scratch) : "");
    }
    if (p->depth == WK_MESSAGE_MAX_DEPTH)
        return wk_lexer_error(&p->lexer, p->token->offset, "blocks nest more than %d deep",
                              WK_MESSAGE_MAX_DEPTH);
    block inner = {.message = wk_message_new(p->arena, field->descriptor),
                   .field = field,
                   .offset = p->token->offset,
                   .closer = wk_parser_at(p, '{') ? '}' : '>'};
    if (!inner.message)
        return wk_error_no_memory();
    wk_message_set_place(inner.message, NULL, (uint32_t)offset + 1);
    out->message = inner.message;

    WK_TRY(wk_parser_advance(p));
    p->depth++;
    WK_TRY(read_fields(p, &inner));
    p->depth--;
    return wk_parser_advance(p);
}

static wk_error *read_into(wk_parser *p, wk_message *message, const wk_field *field, size_t offset)
{
    wk_value value = {0};
    wk_token first = *p->token;
    bool is_block = wk_field_kind_of(field) == WK_FIELD_MESSAGE;
    wk_error *err =
        is_block ? read_block(p, field, offset, &value) : wk_parser_read_scalar(p, field, &value);
    bool is_plain =
        first.kind != WK_TOKEN_END && (first.kind != WK_TOKEN_SYMBOL || *first.text.ptr == '-');
    if (err && p->reads_on && is_plain && !is_block) {
        if (!p->lost_value)
            p->lost_value = wk_error_copy(err);
        WK_CHECK(err);
        p->lexer.token = first;
        return wk_lexer_skip_value(&p->lexer);
    }
    WK_TRY(err);
    return wk_field_put(p->arena, message, field, value) ? NULL : wk_error_no_memory();
}

static wk_error *read_list(wk_parser *p, wk_message *message, const wk_field *field)
{
    if (!wk_field_is_list(field))
        return wk_lexer_error(&p->lexer, p->token->offset,
                              "'%s' takes one value, not a list; leave out the brackets",
                              field->name);
    WK_TRY(wk_parser_advance(p));
    for (bool more = !wk_parser_at(p, ']'); more;) {
        WK_TRY(read_into(p, message, field, p->token->offset));
        size_t comma_offset = p->token->offset;
        WK_TRY(wk_parser_skip(p, ',', &more));
        if (more && wk_parser_at(p, ']')) {
            WK_TRY(wk_parser_tolerate(
                p, wk_lexer_error(&p->lexer, comma_offset, "a list cannot end with a comma")));
            break;
        }
    }
    return wk_parser_at(p, ']') ? wk_parser_advance(p)
                                : wk_parser_expected(p, "',' or ']' in the list", field, "");
}

static wk_error *unknown_field(wk_parser *p, const block *within, const wk_field **meant)
{
    wk_buf *rest = wk_parser_scratch(p);
    if (within->field)
        wk_buf_addf(rest, " in '%s'", within->field->name);
    *meant = wk_hint_field(p->root, within->message->descriptor, p->token->text, rest);
    return wk_lexer_error(&p->lexer, p->token->offset, "unknown field '%.*s'%s",
                          WK_STR_ARG(p->token->text), wk_buf_text(rest));
}

/* As in protobuf, a scalar that still has its default value counts as not given. */
static wk_error *check_first_use(wk_parser *p, const wk_message *message, const wk_field *field)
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

static wk_error *end_field(wk_parser *p)
{
    return wk_parser_at(p, ',') || wk_parser_at(p, ';') ? wk_parser_advance(p) : NULL;
}

static wk_error *skip_field(wk_parser *p)
{
    bool colon;
    WK_TRY(wk_parser_advance(p));
    WK_TRY(wk_parser_skip(p, ':', &colon));
    WK_TRY(wk_lexer_skip_value(&p->lexer));
    return end_field(p);
}

static wk_error *read_field(wk_parser *p, const block *within)
{
    wk_message *message = within->message;
    size_t offset = p->token->offset;
    const wk_field *field = wk_field_named(message->descriptor, p->token->text);
    if (!field)
        WK_TRY(wk_parser_tolerate(p, unknown_field(p, within, &field)));
    wk_error *repeated = field ? check_first_use(p, message, field) : NULL;
    WK_TRY(wk_parser_tolerate(p, repeated));
    if (!field || repeated)
        return skip_field(p);
    if (!wk_field_is_set(message, field))
        wk_message_set_place(message, field, (uint32_t)offset + 1);
    WK_TRY(wk_parser_advance(p));

    bool colon;
    WK_TRY(wk_parser_skip(p, ':', &colon));
    if (!colon && wk_field_kind_of(field) != WK_FIELD_MESSAGE) {
        wk_error *err = wk_parser_expected(p, "':' after", field, "");
        WK_TRY(p->token->kind == WK_TOKEN_SYMBOL && !wk_parser_at(p, '[')
                   ? err
                   : wk_parser_tolerate(p, err));
    }
    WK_TRY(wk_parser_at(p, '[') ? read_list(p, message, field)
                                : read_into(p, message, field, offset));
    return end_field(p);
}

static wk_error *not_a_field(const wk_parser *p, const block *within)
{
    const wk_token *token = p->token;
    if (within->field && token->kind == WK_TOKEN_END)
        return wk_lexer_error(&p->lexer, within->offset, "this block of '%s' has no closing '%c'",
                              within->field->name, within->closer);
    const char *advice = token->kind == WK_TOKEN_STRING ? "; a name has no quotes" : "";
    if (within->field)
        return wk_parser_expected(p,
                                  within->closer == '}' ? "a field or '}' in" : "a field or '>' in",
                                  within->field, advice);
    if (wk_parser_at(p, '}') || wk_parser_at(p, ']'))
        advice = "; nothing is open here";
    else if (wk_parser_at(p, '{'))
        advice = "; the file must be in protobuf's text format, not JSON";
    return wk_lexer_error(&p->lexer, token->offset, "expected the name of a field, found '%.*s'%s",
                          WK_STR_ARG(token->text), advice);
}

/* Stops at the block's closer. */
static wk_error *read_fields(wk_parser *p, const block *within)
{
    while (within->field ? !wk_parser_at(p, within->closer) : p->token->kind != WK_TOKEN_END)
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

    wk_parser p = {.lexer.source = source, .root = type, .arena = arena};
    p.token = &p.lexer.token;
    /* After a missing brace every field would seem to be in the wrong block. */
    p.reads_on = wk_problems_are_collected() && !wk_lexer_lacks_bracket(source);
    wk_error *err = wk_parser_advance(&p);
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
