/* bucket.c: see bucket.h. */
#include "s3/bucket.h"

#include "base/clock.h"
#include "base/file.h"
#include "s3/answer.h"
#include "s3/credentials.h"
#include "s3/libcurl.h"

#include <stdio.h>
#include <unistd.h>

#define TRIES 5
#define TIMEOUT_S 10
#define MOST_OF_EITHER 3600
#define RENEWAL_MARGIN_S 300 /* before credentials expire */
#define LEAST_RENEWAL_S 10
#define HARMLESS_LAG_S 120
#define LOCK_LOOK_US 2000

/* ---- Opening ---- */

static wk_error *read_count(const char *name, const char *text, unsigned *out)
{
    uint64_t count = *out;
    if (text && (!wk_str_to_u64(wk_str_of(text), &count) || count < 1 || count > MOST_OF_EITHER))
        return wk_errorf(WK_INVALID_ARG, "%s: expected 1 to %d, got '%s'", name, MOST_OF_EITHER,
                         text);
    *out = (unsigned)count;
    return NULL;
}

/* A libcurl that was built elsewhere looks for certificates where this system has none. */
static wk_error *choose_trusted(wk_bucket *self, const wk_aws_settings *settings)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *file = wk_aws_setting(settings, "AWS_CA_BUNDLE", "ca_bundle");
    if (!file)
        file = wk_variable("SSL_CERT_FILE");
    for (size_t i = 0; !file && i < WK_COUNT_OF(bundles); i++)
        file = wk_path_exists(bundles[i]) ? bundles[i] : NULL;
    self->http.trusted = file ? wk_arena_text(&self->arena, wk_str_of(file)) : NULL;
    return file && !self->http.trusted ? wk_error_no_memory() : NULL;
}

static wk_error *configure(wk_bucket *self, const wk_aws_settings *settings)
{
    const char *region;
    WK_TRY(wk_aws_region(settings, &self->arena, &region));
    snprintf(self->region, sizeof self->region, "%s", region);
    if (!self->address.endpoint) {
        WK_TRY(wk_aws_endpoint(settings, "s3", &self->arena, &self->address.endpoint));
        const char *style = wk_profile_value(settings, settings->profile, "s3.addressing_style");
        self->address.is_virtual = style && strcmp(style, "virtual") == 0;
    }
    WK_TRY(read_count("AWS_MAX_ATTEMPTS",
                      wk_aws_setting(settings, "AWS_MAX_ATTEMPTS", "max_attempts"),
                      &self->http.most_tries));
    WK_TRY(read_count("WHELK_S3_TIMEOUT_SECS", wk_variable("WHELK_S3_TIMEOUT_SECS"),
                      &self->http.timeout_s));
    return choose_trusted(self, settings);
}

wk_error *wk_bucket_open(const char *path, void (*warn)(const char *message), wk_bucket **out)
{
    *out = NULL;
    wk_bucket *self = malloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (wk_bucket){
        .http = {.timeout_s = TIMEOUT_S, .most_tries = TRIES, .lock = PTHREAD_MUTEX_INITIALIZER},
        .warn = warn,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    self->path = wk_arena_text(&self->arena, wk_str_of(path));
    wk_aws_settings settings = {0};
    wk_error *err =
        self->path ? wk_s3_address_parse(path, &self->arena, &self->address) : wk_error_no_memory();
    if (!err)
        err = wk_aws_settings_read(path, &settings);
    if (!err)
        err = configure(self, &settings);
    if (!err)
        err = wk_curl_open();
    wk_arena_fini(&settings.arena);
    if (err)
        wk_bucket_close(self);
    else
        *out = self;
    return err;
}

void wk_bucket_close(wk_bucket *bucket)
{
    wk_http_fini(&bucket->http);
    wk_keys_fini(&bucket->keys);
    pthread_mutex_destroy(&bucket->lock);
    wk_arena_fini(&bucket->arena);
    free(bucket);
}

/* ---- Credentials ---- */

int64_t wk_bucket_time(const wk_bucket *bucket)
{
    return (int64_t)(wk_unix_ns() / WK_SECOND) + bucket->clock_lag_s;
}

/* Takes err. */
static void warn_of(const wk_bucket *self, wk_error *err)
{
    err = wk_error_wrap(err, "'%s'", self->path);
    self->warn(err->message);
    wk_error_free(err);
}

/* Whether a refusal's date shows that a request with this lag was signed with the wrong time. */
static bool learn_time(wk_bucket *self, int64_t date_s, int64_t used_lag_s)
{
    int64_t lag_s = date_s - (int64_t)(wk_unix_ns() / WK_SECOND);
    if (!date_s || llabs(lag_s - used_lag_s) <= HARMLESS_LAG_S)
        return false;
    self->clock_lag_s = lag_s;
    warn_of(self, wk_errorf(WK_UNKNOWN,
                            "this machine's clock is %lld s %s the store's: signing with the "
                            "store's time",
                            llabs(lag_s), lag_s > 0 ? "behind" : "ahead of"));
    return true;
}

/* A role is asked for with a signature, so STS may be the first to object to the clock. */
static wk_error *find_keys(wk_bucket *self, const wk_patience *patience, wk_aws_settings *settings,
                           wk_keys *out)
{
    int64_t lag_s = self->clock_lag_s, refused_s = 0;
    wk_asker asker = {&self->http, patience, settings, wk_bucket_time(self), &refused_s};
    wk_error *err = wk_credentials_find(&asker, out);
    if (!err || !learn_time(self, refused_s, lag_s))
        return err;
    wk_error_free(err);
    wk_keys_fini(out);
    asker.now_s = wk_bucket_time(self);
    return wk_credentials_find(&asker, out);
}

/* Under the lock. If there are no new ones, the old ones serve until they expire. */
static wk_error *renew(wk_bucket *self, const wk_patience *patience)
{
    wk_aws_settings settings;
    wk_keys keys = {0};
    wk_error *err = wk_aws_settings_read(self->path, &settings);
    if (!err)
        err = find_keys(self, patience, &settings, &keys);
    wk_arena_fini(&settings.arena);
    wk_keys_fini(err ? &keys : &self->keys);
    if (!err)
        self->keys = keys;
    int64_t left_s = self->keys.expiry_s - wk_bucket_time(self);
    if (err && left_s <= 0)
        return err;
    if (err)
        warn_of(self, wk_error_wrap(err, "the credentials expire in %lld s", (long long)left_s));
    int64_t wait_s = WK_MAX(left_s - RENEWAL_MARGIN_S, WK_MIN(left_s, LEAST_RENEWAL_S));
    self->renewal_ns =
        self->keys.expiry_s ? wk_time_after(wk_now_ns(), WK_MAX(wait_s, 0), WK_SECOND) : WK_NEVER;
    return NULL;
}

/* What one request has used and learnt. */
typedef struct {
    wk_keys keys;
    char region[WK_REGION_SIZE];
    bool is_region_new;
    int64_t lag_s;
    bool must_renew;
    bool has_renewed;
    unsigned lessons;
} attempt;

static wk_error *begin(wk_bucket *self, const wk_patience *patience, attempt *next)
{
    while (pthread_mutex_trylock(&self->lock) != 0) {
        if (!patience->goes_on(patience->argument))
            return wk_error_given_up();
        usleep(LOCK_LOOK_US);
    }
    if (next->is_region_new)
        memcpy(self->region, next->region, sizeof self->region);
    memcpy(next->region, self->region, sizeof self->region);
    bool is_due = next->must_renew || wk_now_ns() >= self->renewal_ns;
    wk_error *err = is_due ? renew(self, patience) : NULL;
    if (!err)
        err = wk_keys_copy(&self->keys, &next->keys);
    pthread_mutex_unlock(&self->lock);
    next->lag_s = self->clock_lag_s;
    next->must_renew = next->is_region_new = false;
    return err;
}

/* ---- Requests ---- */

static wk_error *try_once(wk_bucket *self, wk_get *get, const attempt *with)
{
    wk_buf url = {0}, headers = {0};
    wk_s3_url(&self->address, with->region, get->key, &url);
    if (get->query)
        wk_buf_addf(&url, "?%s", get->query);
    wk_signing signing = {"s3", with->region, wk_buf_text(&url), NULL, wk_bucket_time(self)};
    if (!url.failed)
        wk_sign(&signing, &with->keys, &headers);
    if (get->prepare)
        get->prepare(get, &headers);
    wk_exchange exchange = {.url = signing.url,
                            .headers = wk_buf_str(&headers),
                            .patience = get->patience,
                            .take = get->take,
                            .context = get};
    wk_error *err = url.failed || headers.failed
                        ? wk_error_no_memory()
                        : wk_http_exchange(&self->http, &exchange, &get->reply);
    wk_buf_fini(&url);
    wk_buf_fini(&headers);
    return err;
}

static bool is_about_keys(const wk_reply *reply)
{
    wk_str code = wk_xml_find(wk_buf_str(&reply->body), "Code");
    return reply->status == 401 || reply->status == 403 ||
           (reply->status == 400 && memmem(code.ptr, code.len, "Token", strlen("Token")));
}

/* Whether a refusal has shown how to do better. */
static bool learn(wk_bucket *self, const wk_reply *reply, attempt *with)
{
    if (reply->status >= 500 || reply->status == 404 || ++with->lessons > TRIES)
        return false;
    wk_str region = reply->region.len ? wk_buf_str(&reply->region)
                                      : wk_xml_find(wk_buf_str(&reply->body), "Region");
    if (wk_is_region(region) && !wk_str_eq(region, wk_str_of(with->region))) {
        warn_of(self, wk_errorf(WK_UNKNOWN,
                                "the bucket is in the region %.*s, not %s: going there. "
                                "AWS_DEFAULT_REGION saves the detour",
                                WK_STR_ARG(region), with->region));
        snprintf(with->region, sizeof with->region, "%.*s", WK_STR_ARG(region));
        return with->is_region_new = true;
    }
    if (learn_time(self, reply->date_s, with->lag_s))
        return true;
    if (with->has_renewed || !is_about_keys(reply))
        return false;
    return with->must_renew = with->has_renewed = true;
}

static wk_error *explain(const wk_reply *reply, const attempt *with)
{
    wk_error *err = wk_reply_error(reply, wk_buf_str(&with->keys.token));
    if (reply->status / 100 == 3)
        return wk_error_append(err, ". A redirect is followed only to another region: name the "
                                    "endpoint itself");
    if (!is_about_keys(reply))
        return err;
    if (with->keys.id.len)
        return wk_error_append(err,
                               ". Check account credentials: these are from %s, and need "
                               "s3:ListBucket and s3:GetObject",
                               with->keys.source);
    return wk_error_append(err, ". No credentials were found: set AWS_ACCESS_KEY_ID and "
                                "AWS_SECRET_ACCESS_KEY, a profile or a web identity. An instance's "
                                "metadata service is not asked");
}

wk_error *wk_bucket_get(wk_bucket *bucket, wk_get *get)
{
    attempt with = {0};
    wk_error *err;
    for (unsigned tries = 0; !(err = begin(bucket, get->patience, &with));) {
        get->has_advanced = false;
        err = try_once(bucket, get, &with);
        if (!err && get->reply.status / 100 == 2) {
            err = get->check ? get->check(get) : NULL;
            if (!err)
                break;
        }
        if (!err && learn(bucket, &get->reply, &with))
            continue;
        if (!err)
            err = explain(&get->reply, &with);
        tries = get->has_advanced ? 1 : tries + 1;
        if (err->code != WK_UNAVAILABLE || !wk_http_pause(&bucket->http, get->patience, tries)) {
            err = tries > 1 ? wk_error_append(err, " (tried %u times)", tries) : err;
            break;
        }
        wk_error_free(err);
    }
    wk_keys_fini(&with.keys);
    return err;
}
