/* text_parser.h: what the two halves of the text format's parser share: text_read.c has fields and
 * blocks, and text_scalar.c the plain values. Each function starts at the first token of its
 * construct and leaves the lexer just after it. */
#pragma once

#include "base/problems.h"
#include "config/message.h"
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
} wk_parser;

static inline bool wk_parser_at(const wk_parser *p, char symbol)
{
    return p->token->kind == WK_TOKEN_SYMBOL && p->token->text.ptr[0] == symbol;
}

static inline wk_error *wk_parser_advance(wk_parser *p)
{
    return wk_lexer_next(&p->lexer);
}

static inline wk_error *wk_parser_skip(wk_parser *p, char symbol, bool *found)
{
    *found = wk_parser_at(p, symbol);
    return *found ? wk_parser_advance(p) : NULL;
}

/* Takes err, about something that the reader can get past. */
static inline wk_error *wk_parser_tolerate(const wk_parser *p, wk_error *err)
{
    return p->reads_on ? wk_problem(err) : err;
}

static inline wk_buf *wk_parser_scratch(wk_parser *p)
{
    p->scratch.len = 0;
    return &p->scratch;
}

/* `what` ends in a preposition that leads to the field's name. */
WK_NODISCARD wk_error *wk_parser_expected(const wk_parser *p, const char *what,
                                          const wk_field *field, const char *advice);

/* For a field that is not a message. */
WK_NODISCARD wk_error *wk_parser_read_scalar(wk_parser *p, const wk_field *field, wk_value *out);
