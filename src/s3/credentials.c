/* credentials.c: see credentials.h. */
#include "s3/credentials.h"

#define MOST_ROLES 8

static wk_error *set_keys(wk_keys *out, const char *source, const char *id, const char *secret,
                          const char *token)
{
    return wk_keys_set(out, source, wk_str_of(id ? id : ""), wk_str_of(secret ? secret : ""),
                       wk_str_of(token ? token : ""));
}

static wk_error *from_variables(wk_keys *out)
{
    const char *id = wk_variable("AWS_ACCESS_KEY_ID");
    return id ? set_keys(out, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", id,
                         wk_variable("AWS_SECRET_ACCESS_KEY"), wk_variable("AWS_SESSION_TOKEN"))
              : NULL;
}

static wk_error *from_container(const wk_asker *asker, wk_keys *out)
{
    const char *url = wk_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (url)
        return wk_ask_container(asker, url, out);
    if (wk_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"))
        return wk_errorf(WK_UNSUPPORTED,
                         "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is not followed: give the whole "
                         "URL in AWS_CONTAINER_CREDENTIALS_FULL_URI");
    return NULL;
}

static wk_error *from_profile_keys(const wk_aws_settings *settings, const char *profile,
                                   wk_keys *out)
{
    static const char *const refused[] = {"credential_process", "sso_session", "sso_start_url",
                                          "login_session"};
    const char *id = wk_profile_value(settings, profile, "aws_access_key_id");
    if (id)
        return set_keys(out, "a profile", id,
                        wk_profile_value(settings, profile, "aws_secret_access_key"),
                        wk_profile_value(settings, profile, "aws_session_token"));
    for (size_t i = 0; i < WK_COUNT_OF(refused); i++)
        if (wk_profile_value(settings, profile, refused[i]))
            return wk_errorf(WK_UNSUPPORTED,
                             "the profile '%s' uses %s, which whelk does not. `aws configure "
                             "export-credentials --format env` prints variables that do the same",
                             profile, refused[i]);
    return NULL;
}

static wk_error *from_role(const wk_asker *asker, const char *profile, unsigned depth,
                           wk_keys *out);

/* The keys with which a profile asks for its role. */
static wk_error *from_source(const wk_asker *asker, const char *profile, unsigned depth,
                             wk_keys *out)
{
    const wk_aws_settings *settings = asker->settings;
    const char *source = wk_profile_value(settings, profile, "source_profile");
    const char *kind = wk_profile_value(settings, profile, "credential_source");
    if (source) {
        WK_TRY(from_profile_keys(settings, source, out));
        if (!out->id.len && wk_profile_value(settings, source, "role_arn"))
            WK_TRY(from_role(asker, source, depth + 1, out));
    } else if (kind && strcmp(kind, "Environment") == 0) {
        WK_TRY(from_variables(out));
    } else if (kind && strcmp(kind, "EcsContainer") == 0) {
        WK_TRY(from_container(asker, out));
    }
    if (out->id.len)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "the profile '%s' has a role_arn, but no credentials to assume it with: it "
                     "needs a source_profile that has some, or a credential_source of Environment "
                     "or EcsContainer",
                     profile);
}

static wk_error *from_role(const wk_asker *asker, const char *profile, unsigned depth, wk_keys *out)
{
    const wk_aws_settings *settings = asker->settings;
    if (depth == MOST_ROLES)
        return wk_errorf(WK_INVALID_ARG, "source_profile leads in a circle, through '%s'", profile);
    if (wk_profile_value(settings, profile, "mfa_serial"))
        return wk_errorf(WK_UNSUPPORTED,
                         "the profile '%s' needs someone to type a code (mfa_serial)", profile);
    wk_keys keys = {0};
    wk_role role = {.arn = wk_profile_value(settings, profile, "role_arn"),
                    .session = wk_profile_value(settings, profile, "role_session_name"),
                    .external_id = wk_profile_value(settings, profile, "external_id"),
                    .token_file = wk_profile_value(settings, profile, "web_identity_token_file")};
    role.keys = role.token_file ? NULL : &keys;
    wk_error *err = role.keys ? from_source(asker, profile, depth, &keys) : NULL;
    if (!err)
        err = wk_assume_role(asker, &role, out);
    wk_keys_fini(&keys);
    return err;
}

static wk_error *from_web_identity(const wk_asker *asker, wk_keys *out)
{
    const wk_aws_settings *settings = asker->settings;
    wk_role role = {
        .arn = wk_aws_setting(settings, "AWS_ROLE_ARN", "role_arn"),
        .session = wk_aws_setting(settings, "AWS_ROLE_SESSION_NAME", "role_session_name"),
        .token_file =
            wk_aws_setting(settings, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file")};
    if (role.token_file && !role.arn)
        return wk_errorf(WK_INVALID_ARG, "a web identity's token needs a role: set AWS_ROLE_ARN");
    return role.token_file ? wk_assume_role(asker, &role, out) : NULL;
}

wk_error *wk_credentials_find(const wk_asker *asker, wk_keys *out)
{
    const wk_aws_settings *settings = asker->settings;
    const char *profile = settings->profile;
    if (settings->triton.key_id || settings->triton.secret_key)
        return set_keys(out, "TRITON_CLOUD_CREDENTIAL_PATH", settings->triton.key_id,
                        settings->triton.secret_key, settings->triton.session_token);
    /* A profile that is named for this repository counts for more than the variables. */
    bool reads_variables = !settings->triton.profile;
    if (reads_variables)
        WK_TRY(from_variables(out));
    if (!out->id.len && wk_profile_value(settings, profile, "role_arn") &&
        !(reads_variables && wk_profile_value(settings, profile, "web_identity_token_file")))
        return from_role(asker, profile, 0, out);
    if (!out->id.len && reads_variables)
        WK_TRY(from_web_identity(asker, out));
    if (!out->id.len)
        WK_TRY(from_profile_keys(settings, profile, out));
    return out->id.len ? NULL : from_container(asker, out);
}
