/* suggest.h: finds the valid name that a misspelt one was probably meant to be. */
#pragma once

#include "base/str.h"

/* Start with {.wrong = name}, and offer each valid name in turn. */
typedef struct {
    wk_str wrong;
    const char *nearest; /* borrowed from an offer; NULL before the first */
    size_t distance;
} wk_suggestion;

void wk_suggestion_offer(wk_suggestion *suggestion, const char *valid);

/* The nearest name if it is near enough to be a likely slip, else NULL. */
const char *wk_suggestion_likely(const wk_suggestion *suggestion);
