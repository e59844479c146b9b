/* libcurl.c: see libcurl.h. */
#include "s3/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define CHOICE "WHELK_CURL_LIBRARY"
#define CALL(name) "curl_" #name, offsetof(wk_libcurl, name)

wk_libcurl wk_curl;

static wk_error *bind_calls(void *library)
{
    static const struct {
        const char *name;
        size_t offset;
    } calls[] = {{CALL(global_init)},  {CALL(easy_init)},    {CALL(easy_reset)},
                 {CALL(easy_setopt)},  {CALL(easy_perform)}, {CALL(easy_strerror)},
                 {CALL(easy_cleanup)}, {CALL(slist_append)}, {CALL(slist_free_all)}};
    for (size_t i = 0; i < WK_COUNT_OF(calls); i++) {
        void *call = dlsym(library, calls[i].name);
        if (!call)
            return wk_errorf(WK_UNSUPPORTED, "what was opened as libcurl has no %s", calls[i].name);
        memcpy((char *)&wk_curl + calls[i].offset, (const void *)&call, sizeof call);
    }
    unsigned code = wk_curl.global_init(WK_CURL_GLOBAL_DEFAULT);
    return code ? wk_errorf(WK_INTERNAL, "libcurl cannot start: %s", wk_curl.easy_strerror(code))
                : NULL;
}

static wk_error *open_library(void)
{
    const char *chosen = getenv(CHOICE);
    bool is_chosen = chosen && *chosen;
    void *library = dlopen(is_chosen ? chosen : "libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (library)
        return bind_calls(library);
    wk_error *err = wk_errorf(WK_UNSUPPORTED,
                              "S3 needs libcurl: %s. Install it (on Debian or Ubuntu: apt install "
                              "libcurl4), or name its file in " CHOICE,
                              dlerror());
    library = is_chosen ? NULL : dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return err;
    wk_error_free(err);
    return bind_calls(library);
}

wk_error *wk_curl_open(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_open;
    pthread_mutex_lock(&lock);
    wk_error *err = is_open ? NULL : open_library();
    is_open = !err;
    pthread_mutex_unlock(&lock);
    return err;
}
