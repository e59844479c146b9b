/* settings.h: what the environment, AWS's two files and Triton's credential file say about one
 * repository, at one moment. A variable or value that is empty counts as absent, and is NULL. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *section; /* as in the config file, but "profile default" for "default" */
    const char *key;     /* in lower case; "s3.addressing_style" for one that is nested */
    const char *value;
} wk_aws_entry;

typedef struct {
    wk_arena arena;
    wk_aws_entry *entries; /* a later one wins */
    uint32_t count;
    uint32_t capacity;
    const char *profile;
    struct {
        const char *key_id;
        const char *secret_key;
        const char *session_token;
        const char *region;
        const char *profile;
    } triton; /* the entry of TRITON_CLOUD_CREDENTIAL_PATH that matches */
} wk_aws_settings;

/* After a failure too, free out->arena. */
WK_NODISCARD wk_error *wk_aws_settings_read(const char *repository, wk_aws_settings *out);

const char *wk_variable(const char *name);
const char *wk_profile_value(const wk_aws_settings *settings, const char *profile, const char *key);

/* The variable, or else the key of the chosen profile. */
const char *wk_aws_setting(const wk_aws_settings *settings, const char *variable, const char *key);

/* The next two give strings of `arena`. service is "s3" or "sts"; *out is NULL for AWS's own. */
WK_NODISCARD wk_error *wk_aws_endpoint(const wk_aws_settings *settings, const char *service,
                                       wk_arena *arena, const char **out);
WK_NODISCARD wk_error *wk_aws_region(const wk_aws_settings *settings, wk_arena *arena,
                                     const char **out);
