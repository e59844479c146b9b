/* bucket.h: signed requests to one bucket. It tries again after a passing fault, and learns from a
 * refusal: the bucket's region, the right time, or that its credentials need renewing. */
#pragma once

#include "s3/address.h"
#include "s3/http.h"
#include "s3/signature.h"

#include <stdatomic.h>

struct wk_bucket {
    wk_arena arena;
    const char *path; /* as the user gave it */
    wk_s3_address address;
    wk_http http;
    void (*warn)(const char *message);
    _Atomic int64_t clock_lag_s; /* how far this machine's clock is behind the store's */

    pthread_mutex_t lock;        /* also held while credentials are asked for */
    char region[WK_REGION_SIZE]; /* lock */
    wk_keys keys;                /* lock */
    uint64_t renewal_ns;         /* lock; from then on they are looked for again */
};

WK_NODISCARD wk_error *wk_bucket_open(const char *path, void (*warn)(const char *message),
                                      wk_bucket **out);
void wk_bucket_close(wk_bucket *bucket);

typedef struct wk_get {
    const wk_patience *patience;
    const char *key;   /* after the prefix; NULL for the bucket itself */
    const char *query; /* as wk_sign needs it, or NULL */
    /* Both or neither. The first adds headers before each try, and the second takes the body. */
    void (*prepare)(struct wk_get *get, wk_buf *headers);
    wk_error *(*take)(wk_str bytes, void *get);
    /* May be NULL. Finds fault with a success; after WK_UNAVAILABLE it is tried again. */
    wk_error *(*check)(struct wk_get *get);
    bool has_advanced; /* a try that sets it does not count */
    wk_reply reply;    /* the latest; the caller frees it */
} wk_get;

/* Fails unless the status is 2xx. */
WK_NODISCARD wk_error *wk_bucket_get(wk_bucket *bucket, wk_get *get);

/* Unix time, as the store is known to count it. */
int64_t wk_bucket_time(const wk_bucket *bucket);
