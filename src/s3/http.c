/* http.c: see http.h. */
#include "s3/http.h"

#include "base/clock.h"
#include "s3/answer.h"
#include "s3/libcurl.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define MOST_BODY_BYTES ((size_t)32 << 20)
#define READ_BYTES (512L << 10)
#define FIRST_PAUSE_NS (100 * WK_MS)
#define MOST_DOUBLINGS 6U
#define LOOK_US 10000

typedef struct {
    const wk_http *http;
    const wk_exchange *exchange;
    wk_reply *reply;
    uint64_t heard_ns;
    wk_error *err; /* why a callback has ended it */
} transfer;

wk_error *wk_error_given_up(void)
{
    return wk_errorf(WK_UNAVAILABLE, "the server is stopping");
}

static void keep(wk_buf *field, wk_str value)
{
    field->len = 0;
    wk_buf_add_str(field, value);
}

static size_t on_header(const char *bytes, size_t one, size_t size, void *context)
{
    transfer *self = context;
    wk_reply *reply = self->reply;
    self->heard_ns = wk_now_ns();
    wk_str value = wk_str_trim((wk_str){bytes, size * one});
    if (wk_str_starts(value, WK_STR("HTTP/"))) {
        wk_str_cut(&value, ' ');
        uint64_t status;
        reply->status = wk_str_to_u64(wk_str_cut(&value, ' '), &status) ? (unsigned)status : 0;
        return size;
    }
    wk_str name = wk_str_cut(&value, ':');
    value = wk_str_trim(value);
    if (wk_str_eq_nocase(name, WK_STR("date")))
        reply->date_s = wk_time_of_http(value);
    else if (wk_str_eq_nocase(name, WK_STR("etag")))
        keep(&reply->tag, value);
    else if (wk_str_eq_nocase(name, WK_STR("x-amz-bucket-region")))
        keep(&reply->region, value);
    else if (wk_str_eq_nocase(name, WK_STR("content-range")))
        keep(&reply->range, value);
    return size;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *context)
{
    transfer *self = context;
    const wk_exchange *exchange = self->exchange;
    if (exchange->take && self->reply->status / 100 == 2)
        self->err = exchange->take((wk_str){bytes, size * one}, exchange->context);
    else if (self->reply->body.len + size > MOST_BODY_BYTES)
        self->err = wk_errorf(WK_INTERNAL, "the answer has more than %zu bytes", MOST_BODY_BYTES);
    else
        wk_buf_add(&self->reply->body, bytes, size);
    self->heard_ns = wk_now_ns();
    return self->err ? 0 : size;
}

static int on_progress(void *context, int64_t to_get, int64_t got, int64_t to_send, int64_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    transfer *self = context;
    const wk_patience *patience = self->exchange->patience;
    if (!self->err && !patience->goes_on(patience->argument))
        self->err = wk_error_given_up();
    if (!self->err && wk_now_ns() - self->heard_ns > self->http->timeout_s * WK_SECOND)
        self->err = wk_errorf(WK_UNAVAILABLE, "nothing was heard for %u s", self->http->timeout_s);
    return self->err != NULL;
}

/* Otherwise a Python worker would inherit the connection, and keep it open. */
static int on_socket(void *context, int socket, unsigned purpose)
{
    (void)context, (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) != 0;
}

static wk_error *list_headers(wk_str lines, struct curl_slist **list)
{
    while (lines.len) {
        wk_str value = wk_str_cut(&lines, '\n');
        wk_str name = wk_str_cut(&value, ':');
        char *line = wk_strf("%.*s: %.*s", (int)name.len, name.ptr, (int)value.len, value.ptr);
        struct curl_slist *longer = line ? wk_curl.slist_append(*list, line) : NULL;
        free(line);
        if (!longer)
            return wk_error_no_memory();
        *list = longer;
    }
    return NULL;
}

static bool set_options(void *handle, transfer *self, struct curl_slist *headers, char *message)
{
    const wk_exchange *exchange = self->exchange;
    unsigned (*set)(void *, unsigned, ...) = wk_curl.easy_setopt;
    set(handle, WK_CURLOPT_QUICK_EXIT, 1L); /* giving up does not wait for a name's look-up */
    set(handle, WK_CURLOPT_BUFFERSIZE, READ_BYTES);
    return !(set(handle, WK_CURLOPT_URL, exchange->url) || set(handle, WK_CURLOPT_PATH_AS_IS, 1L) ||
             set(handle, WK_CURLOPT_HTTPHEADER, headers) ||
             set(handle, WK_CURLOPT_USERAGENT, "whelk/" WHELK_VERSION) ||
             set(handle, WK_CURLOPT_HTTP_VERSION, (long)WK_CURL_HTTP_VERSION_1_1) ||
             set(handle, WK_CURLOPT_NOSIGNAL, 1L) ||
             set(handle, WK_CURLOPT_CONNECTTIMEOUT, (long)self->http->timeout_s) ||
             set(handle, WK_CURLOPT_ERRORBUFFER, message) ||
             set(handle, WK_CURLOPT_SOCKOPTFUNCTION, on_socket) ||
             set(handle, WK_CURLOPT_HEADERFUNCTION, on_header) ||
             set(handle, WK_CURLOPT_HEADERDATA, self) ||
             set(handle, WK_CURLOPT_WRITEFUNCTION, on_body) ||
             set(handle, WK_CURLOPT_WRITEDATA, self) ||
             set(handle, WK_CURLOPT_XFERINFOFUNCTION, on_progress) ||
             set(handle, WK_CURLOPT_XFERINFODATA, self) || set(handle, WK_CURLOPT_NOPROGRESS, 0L) ||
             (exchange->form && set(handle, WK_CURLOPT_POSTFIELDS, exchange->form)) ||
             (exchange->avoids_proxy && set(handle, WK_CURLOPT_NOPROXY, "*")) ||
             (self->http->trusted && set(handle, WK_CURLOPT_CAINFO, self->http->trusted)));
}

/* A TLS library may write to a closed socket, and an embedding program may not ignore SIGPIPE. */
static unsigned perform(void *handle)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    unsigned code = wk_curl.easy_perform(handle);
    if (!sigismember(&before, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

static wk_error *run(void *handle, transfer *self, struct curl_slist *headers)
{
    char message[WK_CURL_ERROR_SIZE] = "";
    if (!set_options(handle, self, headers, message))
        return wk_errorf(WK_INTERNAL, "libcurl refuses an option: 7.42 or later is needed");
    unsigned code = perform(handle);
    const wk_reply *reply = self->reply;
    if (self->err)
        return self->err;
    if (!code)
        return reply->body.failed || reply->tag.failed ? wk_error_no_memory() : NULL;
    /* It quotes a proxy's URL that it cannot read, password and all. */
    bool is_shown = *message && !strchr(message, '@') && !strstr(message, "proxy syntax");
    const char *cause = is_shown ? message : wk_curl.easy_strerror(code);
    if (code == WK_CURLE_PEER_FAILED_VERIFICATION || code == WK_CURLE_SSL_CACERT_BADFILE)
        return wk_errorf(WK_INTERNAL, "%s. AWS_CA_BUNDLE names a file of certificates to trust",
                         cause);
    return wk_errorf(code == WK_CURLE_URL_MALFORMAT ? WK_INVALID_ARG : WK_UNAVAILABLE, "%s", cause);
}

static void *take_handle(wk_http *http)
{
    pthread_mutex_lock(&http->lock);
    void *handle = http->idle_count ? http->idle[--http->idle_count] : NULL;
    pthread_mutex_unlock(&http->lock);
    return handle ? handle : wk_curl.easy_init();
}

static void give_handle(wk_http *http, void *handle)
{
    wk_curl.easy_reset(handle);
    pthread_mutex_lock(&http->lock);
    bool is_kept = http->idle_count < WK_HTTP_KEPT;
    if (is_kept)
        http->idle[http->idle_count++] = handle;
    pthread_mutex_unlock(&http->lock);
    if (!is_kept)
        wk_curl.easy_cleanup(handle);
}

wk_error *wk_http_exchange(wk_http *http, const wk_exchange *exchange, wk_reply *reply)
{
    wk_reply_fini(reply);
    if (!exchange->patience->goes_on(exchange->patience->argument))
        return wk_error_given_up();
    void *handle = take_handle(http);
    if (!handle)
        return wk_error_no_memory();
    struct curl_slist *headers = NULL;
    wk_error *err = list_headers(exchange->headers, &headers);
    transfer self = {.http = http, .exchange = exchange, .reply = reply, .heard_ns = wk_now_ns()};
    if (!err)
        err = run(handle, &self, headers);
    give_handle(http, handle);
    wk_curl.slist_free_all(headers);
    return err;
}

bool wk_http_pause(const wk_http *http, const wk_patience *patience, unsigned tries)
{
    if (tries >= http->most_tries)
        return false;
    /* Between half and all of it, so that replicas do not come back together. */
    uint64_t half_ns = (FIRST_PAUSE_NS << WK_MIN(tries - 1, MOST_DOUBLINGS)) / 2;
    uint64_t now_ns = wk_now_ns();
    uint64_t end_ns =
        now_ns + half_ns + wk_str_hash((wk_str){(const char *)&now_ns, sizeof now_ns}) % half_ns;
    while (patience->goes_on(patience->argument)) {
        if (wk_now_ns() >= end_ns)
            return true;
        usleep(LOOK_US);
    }
    return false;
}

wk_error *wk_reply_error(const wk_reply *reply, wk_str secret)
{
    wk_str code = wk_xml_find(wk_buf_str(&reply->body), "Code");
    /* STS also calls a token invalid when it could not fetch the keys of its issuer. */
    static const char *const passing[] = {"RequestTimeout", "Throttling", "IDPCommunicationError",
                                          "InvalidIdentityToken"};
    bool passes = (reply->status >= 500 && reply->status != 501) || reply->status == 429 ||
                  reply->status == 408;
    for (size_t i = 0; i < WK_COUNT_OF(passing); i++)
        passes |= wk_str_eq(code, wk_str_of(passing[i]));
    wk_error *err = wk_errorf(passes ? WK_UNAVAILABLE : WK_INTERNAL, "HTTP %u", reply->status);
    if (code.len)
        err = wk_error_append(err, " %.*s", WK_STR_ARG(code));
    wk_buf text = {0};
    wk_xml_text(wk_buf_str(&reply->body), "Message", &text);
    wk_str message = wk_buf_str(&text);
    if (wk_str_ends(message, WK_STR(".")))
        message.len--;
    if (message.len && !(secret.len && memmem(text.ptr, text.len, secret.ptr, secret.len)))
        err = wk_error_append(err, ": %.*s", WK_STR_ARG(message));
    wk_buf_fini(&text);
    return err;
}

void wk_reply_fini(wk_reply *reply)
{
    wk_buf_fini(&reply->tag);
    wk_buf_fini(&reply->region);
    wk_buf_fini(&reply->range);
    wk_buf_fini(&reply->body);
    *reply = (wk_reply){0};
}

void wk_http_fini(wk_http *http)
{
    while (http->idle_count)
        wk_curl.easy_cleanup(http->idle[--http->idle_count]);
    pthread_mutex_destroy(&http->lock);
}
