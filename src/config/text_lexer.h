/* text_lexer.h: the tokens of protobuf's text format. */
#pragma once

#include "config/source.h"

typedef enum {
    WK_TOKEN_END,
    WK_TOKEN_NAME,
    WK_TOKEN_INTEGER, /* decimal, octal or hexadecimal; a sign is a token of its own */
    WK_TOKEN_REAL,
    WK_TOKEN_STRING,
    WK_TOKEN_SYMBOL,
} wk_token_kind;

typedef struct {
    wk_token_kind kind;
    wk_str text; /* as written, with any quotes */
    size_t offset;
} wk_token;

/* Start with {.source = source} and call wk_lexer_next. Borrows the source. */
typedef struct {
    const wk_source *source;
    wk_token token;
    size_t odd_space; /* the offset plus 1 of the first that is not ASCII, or 0 */
} wk_lexer;

WK_NODISCARD wk_error *wk_lexer_next(wk_lexer *lexer);

/* Passes over the value that starts at the current token, with all that it encloses. */
WK_NODISCARD wk_error *wk_lexer_skip_value(wk_lexer *lexer);

/* Whether the text is made of tokens, and opens more or fewer brackets than it closes. */
bool wk_lexer_lacks_bracket(const wk_source *source);

/* Adds the value of the current token, a string, to out. */
WK_NODISCARD wk_error *wk_lexer_add_string(const wk_lexer *lexer, wk_buf *out);

/* The value of an integer token. False if it needs more than 64 bits. */
WK_NODISCARD bool wk_token_magnitude(const wk_token *token, uint64_t *out);

/* An error that gives the position, the message and the line. */
WK_NODISCARD wk_error *wk_lexer_error(const wk_lexer *lexer, size_t offset, const char *format, ...)
    WK_PRINTF(3, 4);
