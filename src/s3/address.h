/* address.h: Triton's forms of an s3:// path, and the URLs that requests go to. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

#define WK_REGION_SIZE 64

typedef struct {
    const char *endpoint; /* a URL with no slash at its end, or NULL for AWS's own */
    const char *bucket;
    const char *prefix; /* empty, or with a slash at its end */
    bool is_virtual;    /* the bucket is part of the endpoint's host name */
} wk_s3_address;

/* s3://BUCKET/PATH, s3://HOST:PORT/BUCKET/PATH or s3://SCHEME://HOST:PORT/BUCKET/PATH. */
WK_NODISCARD wk_error *wk_s3_address_parse(const char *path, wk_arena *arena, wk_s3_address *out);

/* Checks a URL from a setting, and gives it without a last slash or its scheme's own port. */
WK_NODISCARD wk_error *wk_endpoint_parse(const char *url, wk_arena *arena, const char **out);

/* The URL of the object whose key follows the prefix; or, with key NULL, of the bucket. */
void wk_s3_url(const wk_s3_address *address, const char *region, const char *key, wk_buf *out);

/* endpoint may be NULL. */
void wk_sts_url(const char *endpoint, const char *region, wk_buf *out);

/* Whether it is safe to put into a host name. */
bool wk_is_region(wk_str name);
