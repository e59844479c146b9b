/* restriction.h: the groups of operations that need a header with a shared secret.
 * Nothing here puts a secret in an error. Thread: any, once all have been added. */
#pragma once

#include "base/error.h"
#include "base/str.h"

typedef enum {
    WK_API_HEALTH,
    WK_API_METADATA,
    WK_API_INFERENCE,
    WK_API_SHARED_MEMORY,
    WK_API_MODEL_CONFIG,
    WK_API_MODEL_REPOSITORY,
    WK_API_STATISTICS,
    WK_API_TRACE,
    WK_API_LOGGING,
    WK_API_COUNT,
} wk_api_group;

/* As the flags spell it. */
const char *wk_api_group_name(wk_api_group group);

typedef struct {
    wk_str key;
    wk_str secret;
} wk_restriction;

typedef struct wk_restrictions wk_restrictions;

/* Adds one APIS:KEY=VALUE, making *restrictions first if it is NULL. noun is what the flag calls a
 * group: "api" or "protocol". */
WK_NODISCARD wk_error *wk_restrictions_add(wk_restrictions **restrictions, const char *noun,
                                           const char *text);

/* Accepts NULL. */
void wk_restrictions_free(wk_restrictions *restrictions);

/* NULL if the group is open to all. Borrowed from restrictions. */
const wk_restriction *wk_restrictions_find(const wk_restrictions *restrictions, wk_api_group group);

/* Whether value is the secret. The time that this takes depends only on the length of value. */
bool wk_restriction_accepts(const wk_restriction *restriction, wk_str value);
