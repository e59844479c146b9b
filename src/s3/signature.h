/* signature.h: AWS Signature Version 4. libcurl can sign too, but not at all before 7.75, and
 * Debian 12's 7.88 signs a query as it stands and not in its canonical form. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Zeroed, it stands for an anonymous caller. */
typedef struct {
    wk_buf id;
    wk_buf secret;
    wk_buf token;
    int64_t expiry_s;   /* Unix time; 0 if none is known */
    const char *source; /* static; for messages */
} wk_keys;

/* Replaces *out. Fails for what cannot stand in a header. */
WK_NODISCARD wk_error *wk_keys_set(wk_keys *out, const char *source, wk_str id, wk_str secret,
                                   wk_str token);
WK_NODISCARD wk_error *wk_keys_copy(const wk_keys *keys, wk_keys *out);
void wk_keys_fini(wk_keys *keys);

typedef struct {
    const char *service;
    const char *region;
    const char *url;  /* with a path; escaped by wk_percent_encode, and its query sorted by name */
    const char *form; /* the body of a POST, or NULL for a GET */
    int64_t time_s;
} wk_signing;

/* Adds the Host header and, unless the keys are anonymous, those that sign. Each ends in '\n'. */
void wk_sign(const wk_signing *request, const wk_keys *keys, wk_buf *headers);

bool wk_fits_header(wk_str text);
