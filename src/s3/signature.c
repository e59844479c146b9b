/* signature.c: see signature.h. */
#include "s3/signature.h"

#include "base/sha256.h"

#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

bool wk_fits_header(wk_str text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.ptr[i] < ' ')
            return false;
    return true;
}

wk_error *wk_keys_set(wk_keys *out, const char *source, wk_str id, wk_str secret, wk_str token)
{
    /* A secret that was made from a file often ends in a line break. */
    id = wk_str_trim(id), secret = wk_str_trim(secret), token = wk_str_trim(token);
    if (!id.len || !secret.len)
        return wk_errorf(WK_INVALID_ARG, "the credentials from %s lack their %s", source,
                         id.len ? "secret key" : "key id");
    if (!wk_fits_header(id) || !wk_fits_header(token))
        return wk_errorf(WK_INVALID_ARG, "the credentials from %s hold a control character",
                         source);
    wk_keys_fini(out);
    wk_buf_add_str(&out->id, id);
    wk_buf_add_str(&out->secret, secret);
    wk_buf_add_str(&out->token, token);
    out->source = source;
    return out->id.failed || out->secret.failed || out->token.failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_keys_copy(const wk_keys *keys, wk_keys *out)
{
    wk_keys_fini(out);
    if (keys->id.len)
        WK_TRY(wk_keys_set(out, keys->source, wk_buf_str(&keys->id), wk_buf_str(&keys->secret),
                           wk_buf_str(&keys->token)));
    out->expiry_s = keys->expiry_s;
    return NULL;
}

void wk_keys_fini(wk_keys *keys)
{
    wk_buf_fini(&keys->id);
    wk_buf_fini(&keys->secret);
    wk_buf_fini(&keys->token);
    *keys = (wk_keys){0};
}

static void add_hex(wk_buf *out, wk_digest digest)
{
    for (size_t i = 0; i < WK_SHA256_BYTES; i++)
        wk_buf_addf(out, "%02x", (unsigned char)digest.bytes[i]);
}

/* The key is the secret, hashed with each part of the scope in turn. */
static wk_digest sign_text(wk_str secret, wk_str scope, wk_str text)
{
    wk_digest key = wk_hmac_sha256(secret, wk_str_cut(&scope, '/'));
    while (scope.len)
        key = wk_hmac_sha256((wk_str){key.bytes, WK_SHA256_BYTES}, wk_str_cut(&scope, '/'));
    return wk_hmac_sha256((wk_str){key.bytes, WK_SHA256_BYTES}, text);
}

void wk_sign(const wk_signing *request, const wk_keys *keys, wk_buf *headers)
{
    const char *host = strstr(request->url, "://") + strlen("://");
    int host_length = (int)strcspn(host, "/");
    size_t start = headers->len;
    wk_buf_addf(headers, "host:%.*s\n", host_length, host);
    if (!keys->id.len)
        return;
    char now[sizeof "20260101T000000Z"] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){request->time_s}, &parts))
        strftime(now, sizeof now, "%Y%m%dT%H%M%SZ", &parts);
    wk_digest payload = wk_sha256(wk_str_of(request->form ? request->form : ""));
    wk_buf_add_text(headers, "x-amz-content-sha256:");
    add_hex(headers, payload);
    wk_buf_addf(headers, "\nx-amz-date:%s\n", now);
    if (keys->token.len)
        wk_buf_addf(headers, "x-amz-security-token:%.*s\n", (int)keys->token.len, keys->token.ptr);
    const char *names = keys->token.len
                            ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                            : "host;x-amz-content-sha256;x-amz-date";

    wk_str query = wk_str_of(host + host_length);
    wk_str path = wk_str_cut(&query, '?');
    wk_buf canonical = {0}, scope = {0}, text = {0}, secret = {0};
    wk_buf_addf(&canonical, "%s\n%.*s\n%.*s\n%.*s\n%s\n", request->form ? "POST" : "GET",
                (int)path.len, path.ptr, (int)query.len, query.ptr, (int)(headers->len - start),
                wk_buf_str(headers).ptr + start, names);
    add_hex(&canonical, payload);
    wk_buf_addf(&scope, "%.8s/%s/%s/aws4_request", now, request->region, request->service);
    wk_buf_addf(&text, ALGORITHM "\n%s\n%s\n", now, wk_buf_text(&scope));
    add_hex(&text, wk_sha256(wk_buf_str(&canonical)));
    wk_buf_add_text(&secret, "AWS4");
    wk_buf_add_str(&secret, wk_buf_str(&keys->secret));

    wk_buf_addf(headers,
                "authorization:" ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=",
                (int)keys->id.len, keys->id.ptr, wk_buf_text(&scope), names);
    add_hex(headers, sign_text(wk_buf_str(&secret), wk_buf_str(&scope), wk_buf_str(&text)));
    wk_buf_add_char(headers, '\n');
    wk_buf *used[] = {&canonical, &scope, &text, &secret};
    for (size_t i = 0; i < WK_COUNT_OF(used); i++) {
        headers->failed |= used[i]->failed;
        wk_buf_fini(used[i]);
    }
}
