/* json_scan.h: walks JSON text in place, building nothing and never recursing.
 *
 * Failure is sticky: the first error is kept, the scanner jumps to the end of the text, and every
 * later call fails too. So a reader may go on regardless, and look at the error once. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "frontend/number.h"

typedef struct {
    const char *start;
    const char *at;
    const char *end;
    wk_arena *arena; /* for strings that have escapes */
    wk_error *error;
} wk_json;

/* Borrows text and arena. Passes over a byte-order mark. */
wk_json wk_json_start(wk_str text, wk_arena *arena);

/* Checks that nothing follows, and hands over the error, if any. */
WK_NODISCARD wk_error *wk_json_finish(wk_json *json);

/* Takes err. Like the two below, it returns false. */
WK_COLD bool wk_json_fail(wk_json *json, wk_error *err);

/* Fails because the text at this offset is not JSON. */
WK_COLD bool wk_json_fail_syntax(wk_json *json, const char *expected);

/* Fails because the next value is not the `expected`; the message quotes it after the context. */
WK_COLD bool wk_json_fail_value(wk_json *json, const char *expected, const char *context, ...)
    WK_PRINTF(3, 4);

static inline bool wk_json_is_space(char c)
{
    return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t');
}

/* Passes over white space and returns the next character without taking it; NUL at the end. */
static inline char wk_json_peek(wk_json *json)
{
    for (; json->at < json->end; json->at++) {
        char c = *json->at;
        if (__builtin_expect(c > ' ', true) || !wk_json_is_space(c))
            return c;
    }
    return '\0';
}

/* Takes c if it comes next. */
static inline bool wk_json_take(wk_json *json, char c)
{
    bool found = (json->at < json->end && *json->at == c) || wk_json_peek(json) == c;
    json->at += found;
    return found;
}

/* After '[' or '{' has been taken: moves to item number `index`, counted from 0, or else takes
 * `closer` and returns false. */
static inline bool wk_json_next(wk_json *json, size_t index, char closer)
{
    if (wk_json_take(json, closer) || json->error)
        return false;
    return index == 0 || wk_json_take(json, ',') ||
           wk_json_fail_syntax(json, closer == ']' ? "',' or ']'" : "',' or '}'");
}

/* Takes a member's name and its colon. */
bool wk_json_key(wk_json *json, wk_str *out);

/* Each takes the next value if it is of this kind. Otherwise it returns false and takes nothing,
 * which is no failure unless the text is not JSON. A string is borrowed from the text or arena. */
bool wk_json_bool(wk_json *json, bool *out);
bool wk_json_number(wk_json *json, wk_number *out);
bool wk_json_unsigned(wk_json *json, uint64_t max, uint64_t *out);
bool wk_json_string(wk_json *json, wk_str *out);

/* The same for a string that is copied to out, without escapes; with a NULL out it only measures.
 */
bool wk_json_string_into(wk_json *json, char *out, size_t *length);

/* Takes any value, and checks its syntax and that it nests no deeper than wk_limits allows. */
bool wk_json_skip(wk_json *json);

/* Takes a value that the caller will come back to read. It may leave the checks to that reading. */
bool wk_json_postpone(wk_json *json);
