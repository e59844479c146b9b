/* address.c: see address.h. */
#include "s3/address.h"

#include "base/percent.h"
#include "s3/signature.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789-"
#define NAME LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"
#define FORMS "expected s3://BUCKET/PATH, or s3://https://HOST:PORT/BUCKET/PATH"

static bool is_made_of(wk_str text, const char *characters)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.ptr[i] || !strchr(characters, text.ptr[i]))
            return false;
    return text.len > 0;
}

bool wk_is_region(wk_str name)
{
    return name.len < WK_REGION_SIZE && is_made_of(name, LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
}

static bool take(wk_str *rest, wk_str start)
{
    if (!wk_str_starts(*rest, start))
        return false;
    *rest = (wk_str){rest->ptr + start.len, rest->len - start.len};
    return true;
}

/* Slashes in a row count as one. */
static wk_str next_part(wk_str *rest)
{
    wk_str part = WK_STR("");
    while (rest->len && !part.len)
        part = wk_str_cut(rest, '/');
    return part;
}

/* Otherwise "user:pass/word@host" would pass for a host and a path. */
static bool has_sound_port(wk_str host)
{
    if (wk_str_starts(host, WK_STR("[")))
        wk_str_cut(&host, ']');
    wk_str_cut(&host, ':');
    return !host.len || is_made_of(host, "0123456789");
}

/* No message quotes a URL, since a wrong one may hold a password. */
static wk_error *join_endpoint(bool is_secure, wk_str host, wk_str path, wk_arena *arena,
                               const char **out)
{
    if (!is_made_of(host, NAME ":[]") || !has_sound_port(host) ||
        (path.len && !is_made_of(path, NAME "/~")))
        return wk_errorf(WK_INVALID_ARG, "expected a host's name and perhaps a port, with no user, "
                                         "password or query");
    wk_str usual_port = is_secure ? WK_STR(":443") : WK_STR(":80");
    if (wk_str_ends(host, usual_port))
        host.len -= usual_port.len;
    while (wk_str_ends(path, WK_STR("/")))
        path.len--;
    *out = wk_arena_textf(arena, "%s://%.*s%s%.*s", is_secure ? "https" : "http", (int)host.len,
                          host.ptr, path.len ? "/" : "", (int)path.len, path.ptr);
    return *out ? NULL : wk_error_no_memory();
}

wk_error *wk_endpoint_parse(const char *url, wk_arena *arena, const char **out)
{
    wk_str rest = wk_str_of(url);
    bool is_secure = take(&rest, WK_STR("https://"));
    if (!is_secure && !take(&rest, WK_STR("http://")))
        return wk_errorf(WK_INVALID_ARG, "expected a URL that starts with https:// or http://");
    wk_str host = wk_str_cut(&rest, '/');
    return join_endpoint(is_secure, host, rest, arena, out);
}

wk_error *wk_s3_address_parse(const char *path, wk_arena *arena, wk_s3_address *out)
{
    *out = (wk_s3_address){0};
    wk_str rest = wk_str_of(path);
    take(&rest, WK_STR("s3://"));
    bool is_secure = take(&rest, WK_STR("https://"));
    bool has_scheme = is_secure || take(&rest, WK_STR("http://"));
    wk_str bucket = next_part(&rest);
    if (has_scheme || memchr(bucket.ptr, ':', bucket.len)) {
        WK_TRY(join_endpoint(is_secure, bucket, WK_STR(""), arena, &out->endpoint));
        bucket = next_part(&rest);
    }
    if (!is_made_of(bucket, NAME) || bucket.ptr[0] == '.')
        return wk_errorf(WK_INVALID_ARG, "No bucket name found in path: " FORMS);
    wk_buf prefix = {0};
    for (wk_str part; (part = next_part(&rest)).len;)
        wk_buf_addf(&prefix, "%.*s/", (int)part.len, part.ptr);
    out->bucket = wk_arena_text(arena, bucket);
    out->prefix = prefix.failed ? NULL : wk_arena_text(arena, wk_buf_str(&prefix));
    wk_buf_fini(&prefix);
    return out->bucket && out->prefix ? NULL : wk_error_no_memory();
}

static const char *domain_of(const char *region)
{
    if (wk_str_starts(wk_str_of(region), WK_STR("cn-")))
        return "amazonaws.com.cn";
    return wk_str_starts(wk_str_of(region), WK_STR("eusc-")) ? "amazonaws.eu" : "amazonaws.com";
}

void wk_s3_url(const wk_s3_address *address, const char *region, const char *key, wk_buf *out)
{
    /* AWS's certificates cover no name with a dot in it. */
    bool is_virtual =
        address->endpoint ? address->is_virtual : is_made_of(wk_str_of(address->bucket), LOWER);
    const char *scheme = address->endpoint ? address->endpoint : "https://";
    const char *host = strstr(scheme, "://") + strlen("://");
    wk_buf_addf(out, "%.*s%s%s%s", (int)(host - scheme), scheme, is_virtual ? address->bucket : "",
                is_virtual ? "." : "", host);
    if (!address->endpoint)
        wk_buf_addf(out, "s3.%s.%s", region, domain_of(region));
    if (!is_virtual)
        wk_buf_addf(out, "/%s", address->bucket);
    if (key || is_virtual)
        wk_buf_add_char(out, '/');
    if (key) {
        wk_percent_encode(out, wk_str_of(address->prefix), true);
        wk_percent_encode(out, wk_str_of(key), true);
    }
}

void wk_sts_url(const char *endpoint, const char *region, wk_buf *out)
{
    if (endpoint)
        wk_buf_addf(out, "%s/", endpoint);
    else
        wk_buf_addf(out, "https://sts.%s.%s/", region, domain_of(region));
}
