/* storage_module.h: what lib/s3/libwhelk_s3.so gives the library, which has no sockets of its own.
 * Thread: any, and calls may overlap. Keys are relative to the repository's URL. */
#pragma once

#include "base/error.h"
#include "base/str.h"

#define WK_STORAGE_SYMBOL "wk_storage_v1"
#define WK_AGE_UNKNOWN INT64_MAX

typedef struct wk_bucket wk_bucket;

/* Asked at least once a second while a call waits. False ends that with WK_UNAVAILABLE. */
typedef struct {
    bool (*goes_on)(void *argument);
    void *argument;
} wk_patience;

typedef struct {
    const char *key; /* one that ends in a slash, or is empty, marks a folder */
    const char *tag; /* changes with its contents; may be empty */
    uint64_t size;
    int64_t age_s; /* by the store's own clock; WK_AGE_UNKNOWN if it does not say */
} wk_object;

/* The object is borrowed for the call. */
typedef wk_error *wk_object_visitor(const wk_object *object, void *context);

/* Gets each byte once, in order. */
typedef wk_error *wk_byte_taker(wk_str bytes, void *context);

/* A store that does not answer, after the retries, is WK_UNAVAILABLE. */
typedef struct {
    /* Sends nothing. Copies url. */
    wk_error *(*open)(const char *url, void (*warn)(const char *message), wk_bucket **out);
    void (*close)(wk_bucket *bucket);

    /* All whose keys start with the prefix, in any order. */
    wk_error *(*list)(wk_bucket *bucket, const wk_patience *patience, const char *prefix,
                      wk_object_visitor *visit, void *context);

    /* The same for uploads that have begun and not ended. Only key and age_s are set. */
    wk_error *(*list_uploads)(wk_bucket *bucket, const wk_patience *patience, const char *prefix,
                              wk_object_visitor *visit, void *context);

    /* WK_NOT_FOUND if no object has this key and, unless that is empty, this tag. */
    wk_error *(*fetch)(wk_bucket *bucket, const wk_patience *patience, const char *key,
                       const char *tag, wk_byte_taker *take, void *context);
} wk_storage;
