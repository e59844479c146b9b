/* restriction.h: the groups of operations that need a header with a shared secret. */
#pragma once

#include "base/error.h"

typedef struct wk_restrictions wk_restrictions;

/* Adds one APIS:KEY=VALUE, making *restrictions first if it is NULL. No error repeats VALUE. */
WK_NODISCARD wk_error *wk_restrictions_add(wk_restrictions **restrictions, const char *text);

/* Accepts NULL. */
void wk_restrictions_free(wk_restrictions *restrictions);
