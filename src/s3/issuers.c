/* issuers.c: see issuers.h. A token's file is read each time, since Kubernetes replaces it. */
#include "s3/issuers.h"

#include "base/file.h"
#include "base/percent.h"
#include "s3/address.h"
#include "s3/answer.h"

#include <jansson.h>

#define MOST_TOKEN_BYTES ((size_t)1 << 20)
#define CONTAINER "AWS_CONTAINER_CREDENTIALS_FULL_URI"

static wk_error *ask(const wk_asker *asker, const wk_exchange *exchange, wk_str secret,
                     wk_reply *reply)
{
    for (unsigned tries = 1;; tries++) {
        wk_error *err = wk_http_exchange(asker->http, exchange, reply);
        if (!err && reply->status != 200)
            err = wk_reply_error(reply, secret);
        if (!err || err->code != WK_UNAVAILABLE ||
            !wk_http_pause(asker->http, asker->patience, tries))
            return err;
        wk_error_free(err);
    }
}

/* ---- STS ---- */

static void add_field(wk_buf *form, const char *name, wk_str value)
{
    wk_buf_addf(form, "&%s=", name);
    wk_percent_encode(form, value, false);
}

static wk_error *read_role(wk_str xml, const char *source, wk_keys *out)
{
    wk_buf id = {0}, secret = {0}, token = {0};
    wk_xml_text(xml, "AccessKeyId", &id);
    wk_xml_text(xml, "SecretAccessKey", &secret);
    wk_xml_text(xml, "SessionToken", &token);
    wk_error *err =
        id.failed || secret.failed || token.failed
            ? wk_error_no_memory()
            : wk_keys_set(out, source, wk_buf_str(&id), wk_buf_str(&secret), wk_buf_str(&token));
    out->expiry_s = wk_time_of_iso(wk_xml_find(xml, "Expiration"));
    wk_buf_fini(&id);
    wk_buf_fini(&secret);
    wk_buf_fini(&token);
    return err;
}

static wk_error *post_role(const wk_asker *asker, const wk_role *role, wk_str token, wk_keys *out)
{
    const char *endpoint, *region;
    WK_TRY(wk_aws_endpoint(asker->settings, "sts", &asker->settings->arena, &endpoint));
    WK_TRY(wk_aws_region(asker->settings, &asker->settings->arena, &region));
    wk_buf url = {0}, form = {0}, headers = {0};
    wk_sts_url(endpoint, region, &url);
    wk_buf_addf(&form, "Action=AssumeRole%s&Version=2011-06-15",
                role->token_file ? "WithWebIdentity" : "");
    add_field(&form, "RoleArn", wk_str_of(role->arn));
    add_field(&form, "RoleSessionName", wk_str_of(role->session ? role->session : "whelk"));
    if (role->token_file)
        add_field(&form, "WebIdentityToken", token);
    else if (role->external_id)
        add_field(&form, "ExternalId", wk_str_of(role->external_id));

    wk_signing signing = {"sts", region, wk_buf_text(&url), wk_buf_text(&form), asker->now_s};
    if (!url.failed)
        wk_sign(&signing, role->keys ? role->keys : &(wk_keys){0}, &headers);
    wk_exchange exchange = {.url = signing.url,
                            .headers = wk_buf_str(&headers),
                            .form = signing.form,
                            .patience = asker->patience};
    wk_reply reply = {0};
    wk_error *err =
        url.failed || form.failed || headers.failed
            ? wk_error_no_memory()
            : ask(asker, &exchange, role->keys ? wk_buf_str(&role->keys->token) : token, &reply);
    if (reply.status / 100 == 4)
        *asker->refused_s = reply.date_s;
    if (!err)
        err = read_role(wk_buf_str(&reply.body),
                        role->token_file ? "a web identity" : "an assumed role", out);
    err = wk_error_wrap(err, "%s", signing.url);
    wk_reply_fini(&reply);
    wk_buf_fini(&url);
    wk_buf_fini(&form);
    wk_buf_fini(&headers);
    return err;
}

wk_error *wk_assume_role(const wk_asker *asker, const wk_role *role, wk_keys *out)
{
    wk_buf token = {0};
    wk_error *err =
        role->token_file ? wk_file_read(role->token_file, MOST_TOKEN_BYTES, &token) : NULL;
    if (!err)
        err = post_role(asker, role, wk_str_trim(wk_buf_str(&token)), out);
    wk_buf_fini(&token);
    return wk_error_wrap(err, "cannot assume the role '%s'", role->arn);
}

/* ---- A container's agent ---- */

bool wk_is_safe_for_tokens(const char *url)
{
    /* This machine, and the agents of ECS and EKS, as AWS's SDKs allow. */
    static const char *const hosts[] = {"127.0.0.1",     "localhost",      "[::1]",
                                        "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"};
    if (!wk_str_starts(wk_str_of(url), WK_STR("http://")))
        return wk_str_starts(wk_str_of(url), WK_STR("https://"));
    url += strlen("http://");
    for (size_t i = 0; i < WK_COUNT_OF(hosts); i++) {
        if (!wk_str_starts(wk_str_of(url), wk_str_of(hosts[i])))
            continue;
        const char *rest = url + strlen(hosts[i]);
        if (*rest == ':')
            rest += 1 + strspn(rest + 1, "0123456789");
        if (!*rest || *rest == '/')
            return true;
    }
    return false;
}

static wk_str text_in(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return wk_str_of(text ? text : "");
}

static wk_error *get_from_container(const wk_asker *asker, const char *url, wk_str token,
                                    wk_keys *out)
{
    if (!wk_is_safe_for_tokens(url))
        return wk_errorf(WK_INVALID_ARG, "expected https://, or http:// with the address of this "
                                         "machine or of the agent of ECS or EKS");
    if (!wk_fits_header(token))
        return wk_errorf(WK_INVALID_ARG, "its token holds a control character");
    wk_buf headers = {0};
    if (token.len)
        wk_buf_addf(&headers, "authorization:%.*s\n", (int)token.len, token.ptr);
    wk_exchange exchange = {.url = url,
                            .headers = wk_buf_str(&headers),
                            .avoids_proxy = true,
                            .patience = asker->patience};
    wk_reply reply = {0};
    wk_error *err = headers.failed ? wk_error_no_memory() : ask(asker, &exchange, token, &reply);
    json_t *answer = err ? NULL : json_loadb(wk_buf_str(&reply.body).ptr, reply.body.len, 0, NULL);
    if (!err)
        err = wk_keys_set(out, CONTAINER, text_in(answer, "AccessKeyId"),
                          text_in(answer, "SecretAccessKey"), text_in(answer, "Token"));
    out->expiry_s = wk_time_of_iso(text_in(answer, "Expiration"));
    json_decref(answer);
    wk_reply_fini(&reply);
    wk_buf_fini(&headers);
    return err;
}

wk_error *wk_ask_container(const wk_asker *asker, const char *url, wk_keys *out)
{
    const char *file = wk_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *given = wk_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    wk_buf text = {0};
    wk_error *err = file ? wk_file_read(file, MOST_TOKEN_BYTES, &text) : NULL;
    wk_str token = file || !given ? wk_buf_str(&text) : wk_str_of(given);
    if (!err)
        err = get_from_container(asker, url, wk_str_trim(token), out);
    wk_buf_fini(&text);
    return wk_error_wrap(err, CONTAINER);
}
