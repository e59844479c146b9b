/* issuers.h: the services that give out temporary credentials. Each call blocks, and retries. */
#pragma once

#include "s3/http.h"
#include "s3/settings.h"
#include "s3/signature.h"

typedef struct {
    wk_http *http;
    const wk_patience *patience;
    wk_aws_settings *settings;
    int64_t now_s;
    int64_t *refused_s; /* gets the date of a refusal by STS, if that has one */
} wk_asker;

typedef struct {
    const char *arn;
    const char *session;     /* or NULL */
    const char *external_id; /* or NULL */
    const char *token_file;  /* of a web identity; or else NULL, and these sign: */
    const wk_keys *keys;
} wk_role;

WK_NODISCARD wk_error *wk_assume_role(const wk_asker *asker, const wk_role *role, wk_keys *out);

/* From the URL of AWS_CONTAINER_CREDENTIALS_FULL_URI. */
WK_NODISCARD wk_error *wk_ask_container(const wk_asker *asker, const char *url, wk_keys *out);

/* Whether the token that proves a pod's identity may be sent there. */
bool wk_is_safe_for_tokens(const char *url);
