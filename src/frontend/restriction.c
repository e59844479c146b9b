/* restriction.c: see restriction.h. In a malformed flag the secret may be anywhere, so an error
 * quotes only the name of a group, and only from a flag that has the right form. */
#include "frontend/restriction.h"

#include "base/arena.h"

#include <ctype.h>

struct wk_restrictions {
    wk_restriction groups[WK_API_COUNT]; /* the key is empty where a group is open */
    wk_arena arena;
};

static const char *const group_names[WK_API_COUNT] = {
    [WK_API_HEALTH] = "health",
    [WK_API_METADATA] = "metadata",
    [WK_API_INFERENCE] = "inference",
    [WK_API_SHARED_MEMORY] = "shared-memory",
    [WK_API_MODEL_CONFIG] = "model-config",
    [WK_API_MODEL_REPOSITORY] = "model-repository",
    [WK_API_STATISTICS] = "statistics",
    [WK_API_TRACE] = "trace",
    [WK_API_LOGGING] = "logging",
};

const char *wk_api_group_name(wk_api_group group)
{
    return group_names[group];
}

static wk_error *find_group(const char *noun, wk_str name, wk_api_group *out)
{
    for (*out = 0; *out < WK_API_COUNT; ++*out)
        if (wk_str_eq(name, wk_str_of(group_names[*out])))
            return NULL;
    wk_error *err = wk_errorf(WK_INVALID_ARG, "unknown restricted %s '%.*s'; choose from", noun,
                              WK_STR_ARG(name));
    for (wk_api_group group = 0; group < WK_API_COUNT; group++)
        err = wk_error_append(err, "%s %s", group ? "," : "", group_names[group]);
    return err;
}

/* A restriction that no header can meet would lock everyone out. */
static wk_error *check_can_be_sent(wk_restriction restriction)
{
    for (size_t i = 0; i < restriction.key.len; i++) {
        unsigned char c = (unsigned char)restriction.key.ptr[i];
        if (!isalnum(c) && !strchr("!#$%&'*+-.^_`|~", c))
            return wk_errorf(WK_INVALID_ARG, "KEY is not the name of a header; use letters, "
                                             "digits, '-' and '_'");
    }
    bool sendable = wk_str_trim(restriction.secret).len == restriction.secret.len;
    for (size_t i = 0; i < restriction.secret.len; i++)
        sendable &= !iscntrl((unsigned char)restriction.secret.ptr[i]);
    if (!sendable)
        return wk_errorf(WK_INVALID_ARG, "no header can carry VALUE, since it holds a control "
                                         "character, such as a line end, or has a space at an end");
    return NULL;
}

wk_error *wk_restrictions_add(wk_restrictions **restrictions, const char *noun, const char *text)
{
    if (!*restrictions)
        *restrictions = wk_zalloc(sizeof **restrictions);
    wk_restrictions *self = *restrictions;
    const char *copy = self ? wk_arena_text(&self->arena, wk_str_of(text)) : NULL;
    if (!copy)
        return wk_error_no_memory();

    wk_restriction restriction = {.secret = wk_str_of(copy)};
    wk_str names = wk_str_cut(&restriction.secret, ':');
    restriction.key = wk_str_cut(&restriction.secret, '=');
    if (!names.len || memchr(names.ptr, '=', names.len) || !restriction.key.len ||
        !restriction.secret.len)
        return wk_errorf(WK_INVALID_ARG, "option format is APIS:KEY=VALUE with no part empty, as "
                                         "in model-repository,logging:admin-key=letmein");
    WK_TRY(check_can_be_sent(restriction));
    while (names.len) {
        wk_api_group group;
        WK_TRY(find_group(noun, wk_str_cut(&names, ','), &group));
        if (self->groups[group].key.len)
            return wk_errorf(WK_INVALID_ARG,
                             "restricted %s '%s' can not be specified in multiple config groups",
                             noun, group_names[group]);
        self->groups[group] = restriction;
    }
    return NULL;
}

void wk_restrictions_free(wk_restrictions *restrictions)
{
    if (restrictions)
        wk_arena_fini(&restrictions->arena);
    free(restrictions);
}

const wk_restriction *wk_restrictions_find(const wk_restrictions *restrictions, wk_api_group group)
{
    return restrictions->groups[group].key.len ? &restrictions->groups[group] : NULL;
}

bool wk_restriction_accepts(const wk_restriction *restriction, wk_str value)
{
    wk_str secret = restriction->secret;
    volatile size_t difference = value.len ^ secret.len; /* so that the loop cannot end early */
    for (size_t i = 0; i < value.len; i++)
        difference |= (uint8_t)(value.ptr[i] ^ secret.ptr[i % secret.len]);
    return difference == 0;
}
