/* keys.h: the API keys of --api-keys, whose file docs/security.md describes. Only a digest of each
 * is kept, and nothing here puts any part of the file in an error. */
#pragma once

#include "frontend/scope.h"
#include "net/loop.h"

/* Codes of errors that only the front ends make. They are far from those of Triton's API. */
#define WK_UNAUTHENTICATED ((wk_code)0x10401)
#define WK_FORBIDDEN ((wk_code)0x10403)

static inline bool wk_error_is_denial(const wk_error *err)
{
    return err->code == WK_UNAUTHENTICATED || err->code == WK_FORBIDDEN;
}

typedef enum {
    WK_ROLE_INFER = 1,
    WK_ROLE_READ = 2,
    WK_ROLE_MANAGE = 4,
} wk_role;

/* What the holder of a key may do. */
typedef struct {
    unsigned roles; /* whoever may manage may also read */
    wk_scope scope;
    wk_str name; /* for the access log */
} wk_grant;

typedef struct wk_keys wk_keys;

/* Reads the file. Borrows path until wk_keys_free. */
WK_NODISCARD wk_error *wk_keys_new(const char *path, wk_keys **out);

/* Thread: one at a time, and not a loop's. Reads the file again; after a failure the old keys stay.
 * loops are all that call wk_keys_find. */
WK_NODISCARD wk_error *wk_keys_reload(wk_keys *keys, wk_loops *loops);

/* Thread: as wk_keys_reload. */
size_t wk_keys_count(const wk_keys *keys);

/* Thread: a loop's. Finds the key in the value of an Authorization header, whose ptr is NULL if
 * there is none. It takes no lock and writes nothing shared, and its time tells nothing about any
 * key. *out is borrowed until the loop's current callback returns. */
WK_NODISCARD wk_error *wk_keys_find(const wk_keys *keys, wk_str authorization,
                                    const wk_grant **out);

/* Accepts NULL. */
void wk_keys_free(wk_keys *keys);
