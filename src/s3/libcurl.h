/* libcurl.h: the part of libcurl that is used, in our own declarations, so that the build needs no
 * header of curl's. A test compares them with one. All of it is in libcurl 7.42 and later, but for
 * QUICK_EXIT, which an older one refuses harmlessly. */
#pragma once

#include "base/error.h"

#define WK_CURL_CONSTANTS(X)                                                                       \
    X(CURLOPT_BUFFERSIZE, 98)                                                                      \
    X(CURLOPT_CAINFO, 10065)                                                                       \
    X(CURLOPT_CONNECTTIMEOUT, 78)                                                                  \
    X(CURLOPT_ERRORBUFFER, 10010)                                                                  \
    X(CURLOPT_HEADERDATA, 10029)                                                                   \
    X(CURLOPT_HEADERFUNCTION, 20079)                                                               \
    X(CURLOPT_HTTPHEADER, 10023)                                                                   \
    X(CURLOPT_HTTP_VERSION, 84)                                                                    \
    X(CURLOPT_NOPROGRESS, 43)                                                                      \
    X(CURLOPT_NOPROXY, 10177)                                                                      \
    X(CURLOPT_NOSIGNAL, 99)                                                                        \
    X(CURLOPT_PATH_AS_IS, 234)                                                                     \
    X(CURLOPT_POSTFIELDS, 10015)                                                                   \
    X(CURLOPT_QUICK_EXIT, 322)                                                                     \
    X(CURLOPT_SOCKOPTFUNCTION, 20148)                                                              \
    X(CURLOPT_URL, 10002)                                                                          \
    X(CURLOPT_USERAGENT, 10018)                                                                    \
    X(CURLOPT_WRITEDATA, 10001)                                                                    \
    X(CURLOPT_WRITEFUNCTION, 20011)                                                                \
    X(CURLOPT_XFERINFODATA, 10057)                                                                 \
    X(CURLOPT_XFERINFOFUNCTION, 20219)                                                             \
    X(CURLE_URL_MALFORMAT, 3)                                                                      \
    X(CURLE_PEER_FAILED_VERIFICATION, 60)                                                          \
    X(CURLE_SSL_CACERT_BADFILE, 77)                                                                \
    X(CURL_GLOBAL_DEFAULT, 3)                                                                      \
    X(CURL_HTTP_VERSION_1_1, 2)                                                                    \
    X(CURL_ERROR_SIZE, 256)

#define WK_CURL_CONSTANT(name, value) WK_##name = (value),
enum {
    WK_CURL_CONSTANTS(WK_CURL_CONSTANT)
};

struct curl_slist;

/* Each is curl_NAME. */
typedef struct {
    unsigned (*global_init)(long flags);
    void *(*easy_init)(void);
    void (*easy_reset)(void *handle);
    unsigned (*easy_setopt)(void *handle, unsigned option, ...);
    unsigned (*easy_perform)(void *handle);
    const char *(*easy_strerror)(unsigned code);
    void (*easy_cleanup)(void *handle);
    struct curl_slist *(*slist_append)(struct curl_slist *list, const char *line);
    void (*slist_free_all)(struct curl_slist *list);
} wk_libcurl;

/* Set once wk_curl_open has succeeded. */
extern wk_libcurl wk_curl;

/* Thread: any. The library is never closed. */
WK_NODISCARD wk_error *wk_curl_open(void);
