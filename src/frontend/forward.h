/* forward.h: chooses the request headers that become parameters of an inference.
 * Patterns are written for RE2 and run as POSIX extended expressions: a match anywhere in the name
 * counts, and case is ignored unless the pattern opens with (?-i). */
#pragma once

#include "base/error.h"

typedef struct wk_forward wk_forward;

/* A NULL or empty pattern gives a NULL *out. What POSIX cannot express is WK_INVALID_ARG. */
WK_NODISCARD wk_error *wk_forward_new(const char *pattern, wk_forward **out);

/* From now on Authorization never matches. Accepts NULL. */
void wk_forward_withhold_keys(wk_forward *forward);

/* Accepts NULL. */
void wk_forward_free(wk_forward *forward);

/* Thread: any. */
bool wk_forward_matches(const wk_forward *forward, const char *name);
