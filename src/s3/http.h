/* http.h: one exchange through libcurl, on connections that are kept, and the pauses between
 * tries. No redirect is followed. Thread: any. */
#pragma once

#include "base/buf.h"
#include "repository/storage_module.h"

#include <pthread.h>

#define WK_HTTP_KEPT 8

typedef struct {
    const char *trusted; /* borrowed: a file of certificates, or NULL for libcurl's own choice */
    unsigned timeout_s;  /* for a connection, and between two bytes */
    unsigned most_tries;
    pthread_mutex_t lock;
    void *idle[WK_HTTP_KEPT]; /* lock; libcurl's handles, each with its connections */
    size_t idle_count;        /* lock */
} wk_http;

/* Zeroed, it is empty and ready. */
typedef struct {
    unsigned status;
    int64_t date_s; /* 0 if it has none */
    wk_buf tag;
    wk_buf region;
    wk_buf range;
    wk_buf body;
} wk_reply;

typedef struct {
    const char *url;
    wk_str headers;   /* each ends in '\n' */
    const char *form; /* the body of a POST, or NULL for a GET */
    bool avoids_proxy;
    const wk_patience *patience;
    wk_byte_taker *take; /* if set, it gets the body of a success in place of the reply */
    void *context;
} wk_exchange;

/* Replaces *reply. Any status is a success. WK_UNAVAILABLE means that another try may do better. */
WK_NODISCARD wk_error *wk_http_exchange(wk_http *http, const wk_exchange *exchange,
                                        wk_reply *reply);

/* After `tries` have failed: waits, longer each time. False if there is to be no other. */
bool wk_http_pause(const wk_http *http, const wk_patience *patience, unsigned tries);

/* The status, with the code and message of an XML body. A message that holds `secret` is left out.
 * WK_UNAVAILABLE for a status that passes. */
WK_NODISCARD wk_error *wk_reply_error(const wk_reply *reply, wk_str secret);

WK_NODISCARD wk_error *wk_error_given_up(void);
void wk_reply_fini(wk_reply *reply);
void wk_http_fini(wk_http *http);
